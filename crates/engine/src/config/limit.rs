//! The data of `sys.limit`.

use foldhash::HashMap;
use tupled_model::error::{Error, clip, invalid};
use tupled_model::json::{Json, text_digest};
use tupled_model::limits::Limits;
use tupled_model::path::Path;
use tupled_model::request::Grouping;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::members::{flag, member, only_members, ordinary_template, rate};
use crate::gates::{Limit, Terms};

pub(super) fn parse_limit(name: &str, data: Json<'_>, limits: &Limits) -> Result<Limit, Error> {
    only_members(data, &["type", "pattern", "by", "running", "rate", "fair", "paused", "overrides"])?;
    let template = ordinary_template(data, limits)?;
    let by = member(data, "by", |by| match by.string().as_deref() {
        Some("type") => Ok(Grouping::Type),
        Some(text) if let Some(path) = Path::of_field(text) => Ok(Grouping::Field(path)),
        _ => Err(invalid!("{} is not type or data.FIELD, such as data.customer", clip(by.text()))),
    })?;
    let (fair, terms) = (flag(data, "fair")?.unwrap_or(false), terms(data, Terms::default())?);
    let overrides = member(data, "overrides", |list| overrides(list, terms))?.unwrap_or_default();
    if by.is_none() && (fair || !overrides.is_empty()) {
        return Err(invalid!("fair and overrides are about the values of \"by\", so it needs that too"));
    }
    let grouping = if let Some(Grouping::Field(path)) = &by { path.to_string() } else { by.is_some().to_string() };
    let id = xxh3_64_with_seed(grouping.as_bytes(), text_digest(name));
    Ok(Limit { name: name.into(), id, template, by, fair, terms, overrides })
}

fn overrides(list: Json<'_>, usual: Terms) -> Result<HashMap<u64, Terms>, Error> {
    let shape = || invalid!(r#"it must be a list such as [{{"value":"acme","running":10}}]"#);
    let mut overrides = HashMap::default();
    for own in list.is_array().then(|| list.elements()).ok_or_else(shape)? {
        only_members(own, &["value", "running", "rate", "paused"])?;
        let value = own.field("value").ok_or_else(shape)?;
        if overrides.insert(value.digest(), terms(own, usual)?).is_some() {
            return Err(invalid!("the value {} is there twice; give it once", clip(value.text())));
        }
    }
    Ok(overrides)
}

fn terms(data: Json<'_>, usual: Terms) -> Result<Terms, Error> {
    let running = member(data, "running", |most| {
        let count = most.integer().filter(|most| *most > 0);
        count.ok_or_else(|| invalid!("it must be a whole number above 0; to hand out none, use \"paused\":true"))
    })?;
    let rate = member(data, "rate", |given| rate(given, "to hand out none, use \"paused\":true"))?;
    let paused = flag(data, "paused")?;
    Ok(Terms { running: running.or(usual.running), rate: rate.or(usual.rate), paused: paused.unwrap_or(usual.paused) })
}

//! A tool's arguments as the model meant them.
//!
//! Some hosts send every value as a string, and some models fill in every optional argument. Neither can mend that
//! when told, so it is mended here.

use tupled_model::error::{Error, clip, closest, invalid};
use tupled_model::json::text::{members, plain, quoted};
use tupled_model::json::{self, Json};
use tupled_model::operation::Op;
use tupled_model::parameter::{Kind, Param};

use super::catalogue::{RESULTS, Tool};

/// The name and JSON text of each argument that has a value.
pub type Given = Vec<(&'static str, String)>;

const SELECTORS: [Param; 3] = [Param::Pattern, Param::Id, Param::Key];

pub fn read(tool: &Tool, arguments: &str) -> Result<Given, Error> {
    let arguments = json::compact(arguments.as_bytes(), json::DEEPEST).map_err(|error| error.within("arguments"))?;
    let known: Vec<_> = tool.params().map(|param| (param.name(), param.kind())).chain(tool.extra).collect();
    let (mut given, mut blank) = (Vec::new(), Vec::new());
    for (name, value) in Json::new(&arguments).members().map(|(name, value)| (plain(name), value)) {
        match known.iter().find(|(known, _)| *known == name) {
            Some(&(name, kind)) if is_blank(kind, value) => blank.push(name),
            Some(&(name, kind)) => given.push((name, typed(name, kind, value)?)),
            None if is_blank(Kind::Text, value) => {}
            None => {
                let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
                let mend = closest(&name, names.iter().copied())
                    .map_or_else(|| format!("it takes {}", names.join(", ")), |meant| format!("did you mean {meant}?"));
                return Err(invalid!("{} has no argument {:?}; {mend}", tool.name, clip(&name)));
            }
        }
    }
    if let Some(missing) = tool.required().map(Param::name).find(|name| !has(&given, name)) {
        return Err(invalid!("{} needs the argument {missing}", tool.name));
    }
    if matches!(tool.op, Op::Take | Op::Claim | Op::Retry) {
        check_selectors(&given, &blank)?;
    }
    Ok(given)
}

pub fn has(given: &Given, name: &str) -> bool {
    given.iter().any(|(known, _)| *known == name)
}

pub fn remove(given: &mut Given, name: &str) -> Option<String> {
    given.extract_if(.., |(known, _)| *known == name).next().map(|(_, value)| value)
}

fn is_blank(kind: Kind, value: Json<'_>) -> bool {
    value.is_null() || value.string().is_some_and(|text| text.is_empty() || (text == "null" && kind != Kind::Text))
}

/// All of them blank is a model that fills in every argument. One that is blank by itself is a value that went
/// missing, and leaving it out would hand over someone else's entry.
fn check_selectors(given: &[(&str, String)], blank: &[&str]) -> Result<(), Error> {
    let names = SELECTORS.map(Param::name);
    let is_narrowed = given.iter().any(|(name, _)| names.contains(name));
    match names.iter().find(|name| blank.contains(name)) {
        Some(name) if !is_narrowed && !names.iter().all(|name| blank.contains(name)) => Err(invalid!(
            "{name} is empty, so this could get an entry that was not meant; give its value, or give the pattern {{}} \
             to get any entry of the type"
        )),
        _ => Ok(()),
    }
}

/// The value's JSON text, in the type that its argument has.
fn typed(name: &str, kind: Kind, value: Json<'_>) -> Result<String, Error> {
    let text = value.string().unwrap_or(value.text().into());
    let refuse = |wanted: &str| invalid!("{name} must be {wanted}");
    match kind {
        Kind::Json if value.is_string() => match json::check(&text, json::DEEPEST) {
            Ok(inner) if inner.starts_with(['{', '[']) => Ok(inner.into_owned()),
            _ if [Param::Result, Param::Progress].map(Param::name).contains(&name) => Ok(value.text().to_owned()),
            _ if name == Param::Needs.name() => {
                Ok(serde_json::Value::from_iter(text.split(',').map(str::trim)).to_string())
            }
            _ if name == Param::To.name() => Ok(members([("instance", value.text())])),
            _ if name == RESULTS => Err(refuse("a JSON array of entries")),
            _ => Err(refuse(r#"a JSON object, such as {"text":"…"}"#)),
        },
        // A host that has only one type of number sends 2.0.
        Kind::Integer => {
            let whole = text.trim().strip_suffix(".0").unwrap_or(text.trim());
            whole.parse::<i128>().map(|number| number.to_string()).map_err(|_| refuse("a whole number"))
        }
        Kind::Boolean => {
            let truth = text.trim().to_ascii_lowercase().parse::<bool>();
            truth.map(|truth| truth.to_string()).map_err(|_| refuse("true or false"))
        }
        Kind::Text if value.is_number() => Ok(quoted(&text)),
        _ => Ok(value.text().to_owned()),
    }
}

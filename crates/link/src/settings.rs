//! The data of a `sys.link` entry.

use serde::Deserialize;
use serde_json::value::RawValue;
use tupled_model::call::check_space_name;
use tupled_model::error::{clip, refuse};
use tupled_model::limits::Limits;
use tupled_model::template::Template;
use tupled_model::type_name::{check_type_name, is_system};

use crate::error::Result;

pub const LINK: &str = "sys.link";
const MOST_LISTED: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    url: String,
    share: Option<Vec<String>>,
    #[serde(default)]
    forward: Vec<Selection>,
    mirror: Option<Selection>,
    on_conflict: Option<String>,
    ca_file: Option<String>,
    allow_memory: Option<bool>,
    paused: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Selection {
    #[serde(rename = "type")]
    types: Option<String>,
    pattern: Option<Box<RawValue>>,
    into: Option<String>,
}

pub struct Settings {
    pub url: String,
    pub share: Option<Vec<String>>,
    pub forward: Vec<Template>,
    /// The local space, and what is copied into it.
    pub mirror: Option<(String, Template)>,
    pub replace: bool,
    pub ca_file: Option<String>,
    pub allow_memory: bool,
    /// It came from an import, and has not been confirmed.
    pub paused: bool,
}

impl Settings {
    pub fn parse(data: &str, space: &str, limits: &Limits) -> Result<Settings> {
        let written: Written = serde_json::from_str(data).map_err(|fault| {
            refuse!(Invalid, "{:.300}", fault.to_string().split(" at line ").next().unwrap_or_default())
        })?;
        if written.forward.len().max(written.share.as_ref().map_or(0, Vec::len)) > MOST_LISTED {
            return Err(refuse!(Invalid, "share and forward list at most {MOST_LISTED} each; use a supertype"));
        }
        for name in written.share.iter().flatten().filter(|name| *name != "*") {
            check_type_name(name).and_then(|()| keep_system_home(name)).map_err(|error| error.within("share"))?;
        }
        let forward = written.forward.iter().map(|selection| match selection.into {
            Some(_) => Err(refuse!(Invalid, "it takes type and pattern; the link's URL names the space")),
            None if selection.types.is_none() => Err(refuse!(Invalid, r#"it needs a "type"; "*" is every type"#)),
            None => selection.template(limits),
        });
        let mirror = written.mirror.as_ref().map(|selection| {
            let into = selection.into.as_ref().filter(|into| *into != space);
            let into = into.ok_or_else(|| refuse!(Invalid, r#"it needs "into", a space other than this one"#))?;
            check_space_name(into)?;
            Ok((into.clone(), selection.template(limits)?))
        });
        Ok(Settings {
            forward: forward.collect::<Result<_>>().map_err(|error| error.within("forward"))?,
            mirror: mirror.map(|parsed: Result<_>| parsed.map_err(|error| error.within("mirror"))).transpose()?,
            replace: match written.on_conflict.as_deref() {
                None | Some("error") => false,
                Some("replace") => true,
                Some(other) => return Err(refuse!(Invalid, "on_conflict is replace or error, not {:?}", clip(other))),
            },
            url: written.url,
            share: written.share.filter(|types| types.iter().all(|name| name != "*")),
            ca_file: written.ca_file.filter(|path| !path.is_empty()),
            allow_memory: written.allow_memory == Some(true),
            paused: written.paused == Some(true),
        })
    }
}

impl Selection {
    fn template(&self, limits: &Limits) -> Result<Template> {
        let types = self.types.as_deref().unwrap_or("*");
        roots(types).try_for_each(keep_system_home)?;
        Template::parse(types, self.pattern.as_ref().map_or("{}", |raw| raw.get()), limits)
    }
}

/// The names in a template's list of types.
pub fn roots(types: &str) -> impl Iterator<Item = &str> + Clone {
    types.split(',').map(|name| name.trim().trim_start_matches('='))
}

fn keep_system_home(name: &str) -> Result {
    if is_system(name) { Err(refuse!(Invalid, "types under sys never cross a link; leave out {name}")) } else { Ok(()) }
}

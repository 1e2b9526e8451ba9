//! The parts of an entry that a command gets as files, since they may be too large for its environment.

use std::ffi::OsString;
use std::{fs, io};

use tempfile::TempDir;
use tupled_model::json::Json;

use crate::body;

/// Each member, and the variable that names its file.
const PARTS: [(&str, &str); 4] =
    [("inputs", "TUPLED_INPUTS"), ("progress", "TUPLED_PROGRESS"), ("meta", "TUPLED_META"), ("body", "TUPLED_BODY")];

/// They are removed when this is dropped.
pub struct Files<'a> {
    entry: Json<'a>,
    folder: Option<TempDir>,
}

impl<'a> Files<'a> {
    pub fn of(entry: Json<'a>) -> io::Result<Files<'a>> {
        let mut parts = PARTS.iter().filter_map(|(name, _)| Some((*name, entry.field(name)?))).peekable();
        if parts.peek().is_none() {
            return Ok(Files { entry, folder: None });
        }
        let for_us_alone = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("tupled-job-").permissions(for_us_alone).tempdir()?;
        for (name, value) in parts {
            let bytes = if name == "body" { body::decode(value)? } else { format!("{}\n", value.text()).into() };
            fs::write(folder.path().join(name), bytes)?;
        }
        Ok(Files { entry, folder: Some(folder) })
    }

    pub fn environment(&self) -> impl Iterator<Item = (&'static str, Option<OsString>)> {
        PARTS.into_iter().map(|(name, variable)| {
            let folder = self.folder.as_ref().filter(|_| self.entry.field(name).is_some());
            (variable, folder.map(|folder| folder.path().join(name).into()))
        })
    }
}

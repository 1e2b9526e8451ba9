//! Dotted type names.

use crate::error::{Error, clip, invalid};

const LONGEST: usize = 255;

pub fn check_type_name(name: &str) -> Result<(), Error> {
    let part = |part: &[u8]| {
        !part.is_empty() && part.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-')
    };
    if name.len() <= LONGEST && name.as_bytes().split(|&byte| byte == b'.').all(part) {
        return Ok(());
    }
    Err(invalid!(
        "{:?} is not a type; use dotted names of letters, digits, _ and -, such as job.resize, up to {LONGEST} long",
        clip(name)
    ))
}

/// Whether `name` is `ancestor` or one of its subtypes.
#[inline]
pub fn is_within(name: &str, ancestor: &str) -> bool {
    matches!(name.as_bytes().get(ancestor.len()), None | Some(b'.')) && name.starts_with(ancestor)
}

#[inline]
pub fn is_system(name: &str) -> bool {
    is_within(name, "sys")
}

/// A type and each of its supertypes.
pub fn lineage(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| name.rsplit_once('.').map(|(parent, _)| parent))
}

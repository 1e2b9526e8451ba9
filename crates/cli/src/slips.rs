//! Options that were put in the pattern, as in `count job state=dead`.

use tupled_model::call::Call;
use tupled_model::parameter::Kind;

use crate::connection::Link;
use crate::failure::Outcome;

/// As [`tupled_model::slips::check`].
pub async fn check(
    link: &Link,
    call: &Call<'static>,
    options: impl Iterator<Item = (&'static str, Kind)>,
    spell: impl Fn(&str, &str) -> String,
) -> Outcome<Option<String>> {
    Ok(tupled_model::slips::check(|list| link.ask(list), call, options, spell).await?)
}

/// How the command line spells an option.
pub fn as_flag(name: &str, value: &str) -> String {
    let flag = format!("--{}", name.replace('_', "-"));
    if value == "true" { flag } else { format!("{flag} {value}") }
}

//! Keeps a spreadsheet from running a text as a formula, by the apostrophe that spreadsheets themselves use.

use std::borrow::Cow;

/// A text that only looks guarded gets an apostrophe too, so that [`unguarded`] always gives the original.
pub fn guarded(text: &str) -> Cow<'_, str> {
    if would_run(text.trim_start_matches('\'')) { format!("'{text}").into() } else { text.into() }
}

pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| would_run(rest.trim_start_matches('\''))).unwrap_or(cell)
}

fn would_run(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

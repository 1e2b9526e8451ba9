//! Finds a table's separator and its header, from its first rows.

use std::collections::{BTreeMap, BTreeSet};

use tupled_model::error::clip;

use super::numbers::is_number;
use super::rows::{Row, Rows};
use crate::failure::{Failure, Outcome};
use crate::import::source::Source;

/// The later wins a tie, since commas are also common inside cells.
const SEPARATORS: [u8; 4] = [b'|', b',', b';', b'\t'];
/// For a table of one column. UTF-8 never has this byte.
const NO_SEPARATOR: u8 = 0xFF;

const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;

pub struct Layout {
    pub separator: u8,
    pub header: Row,
    /// The first row above the header, if the header had to be guessed.
    pub title: Option<Row>,
}

impl Layout {
    /// `None` if the file is empty.
    pub fn find(source: &Source, separator: Option<u8>, header_line: Option<u64>) -> Outcome<Option<Layout>> {
        let (lines, fault) = sample(source, NO_SEPARATOR, 1, 1);
        if lines.is_empty() && fault.is_none() {
            return Ok(None);
        }
        let first = lines.first().and_then(|line| Some((line.line, line.cells().next()?.as_bytes())));
        if first.is_some_and(|(_, text)| text.starts_with(b"```")) && header_line.is_none() {
            return Err(Failure::invalid("it starts with a Markdown code fence; remove that, and the one at the end"));
        }
        // Excel's own way to name the separator. A tab there has been trimmed away.
        let (declared, from) = match first {
            Some((line, [b's', b'e', b'p', b'=', byte])) => (Some(*byte), line + 1),
            Some((line, b"sep=")) => (Some(b'\t'), line + 1),
            _ => (None, 1),
        };
        let from = header_line.unwrap_or(from);
        let separator = separator.or(declared).unwrap_or_else(|| likely_separator(source, from, header_line.is_none()));
        let (mut rows, fault) = sample(source, separator, from, SAMPLE_ROWS);
        if header_line.is_some_and(|line| rows.first().map_or(fault.is_none(), |row| row.line != line)) {
            return Err(Failure::invalid(format!("no row starts on line {from}, to be the header")));
        }
        if rows.is_empty() {
            return fault.map_or(Ok(None), Err);
        }
        let position = match header_line {
            Some(_) => 0,
            None => header_position(&rows).max(starts_with_sentence(source, from, separator, &rows).into()),
        };
        let header = rows.swap_remove(position);
        if header_line.is_none() && header.filled().all(is_number) {
            return Err(Failure::invalid(format!(
                "line {0} holds numbers, such as {1}, where a header should name the fields; \
                 add a header, or give --header-line {0} if this is one",
                header.line,
                clip(header.filled().next().unwrap_or_default())
            )));
        }
        Ok(Some(Layout { separator, header, title: rows.into_iter().next().filter(|_| position > 0) }))
    }
}

/// Some rows from a line on, and the fault that ended them early.
fn sample(source: &Source, separator: u8, from: u64, most: usize) -> (Vec<Row>, Option<Failure>) {
    let (mut reader, mut row, mut rows, mut bytes) = (Rows::new(source, separator), Row::default(), Vec::new(), 0);
    while rows.len() < most && bytes < SAMPLE_BYTES {
        match reader.read(&mut row) {
            Ok(true) if row.line < from => {}
            Ok(true) => {
                bytes += row.size();
                rows.push(row.clone());
            }
            outcome => return (rows, outcome.err()),
        }
    }
    (rows, None)
}

/// The one that splits the most rows alike.
fn likely_separator(source: &Source, from: u64, may_have_title: bool) -> u8 {
    let samples = SEPARATORS.map(|separator| sample(source, separator, from, SAMPLE_ROWS).0);
    let alike = |rows: &[Row]| usual_width(rows.iter().filter(|row| row.width() > 1)).0;
    // A separator that leaves the first row whole may be no more than part of the data.
    let score = |rows: &[Row]| (alike(rows), rows.first().is_some_and(|row| row.width() > 1));
    let best = SEPARATORS.into_iter().zip(&samples).max_by_key(|(_, rows)| score(rows));
    let (separator, rows) = best.expect("there are separators");
    let (alike, splits_first) = score(rows);
    let others = rows.iter().skip_while(|row| row.width() == 1);
    // Below a title every row is split, while in a list of texts only some happen to be.
    let has_title = alike > 1 && others.filter(|row| row.width() == 1).count() * 4 < alike;
    if splits_first || (may_have_title && has_title && !is_prose(source, from, separator)) {
        separator
    } else {
        NO_SEPARATOR
    }
}

/// Whether the lines are sentences or addresses under a name, with a space after each comma and no title set apart.
fn is_prose(source: &Source, from: u64, separator: u8) -> bool {
    let (lines, _) = sample(source, NO_SEPARATOR, from, SAMPLE_ROWS);
    let mut pieces = lines.iter().flat_map(Row::cells).flat_map(|line| line.split(char::from(separator)).skip(1));
    lines.get(1).is_some_and(|second| !second.after_gap) && pieces.all(|piece| piece.starts_with(' '))
}

/// Whether the first row is a title with commas in it: it alone has a space after each, and names follow, above numbers.
fn starts_with_sentence(source: &Source, from: u64, separator: u8, rows: &[Row]) -> bool {
    let (lines, _) = sample(source, NO_SEPARATOR, from, 2);
    let is_spaced = |line: &Row| line.cells().any(|text| text.contains(&format!("{} ", char::from(separator))));
    let has_number = |row: &Row| row.filled().any(is_number);
    matches!(&lines[..], [first, second, ..] if is_spaced(first) && !is_spaced(second))
        && matches!(rows, [_, names, data @ ..] if !has_number(names) && !data.is_empty() && data.iter().all(has_number))
}

/// How many rows have the commonest number of cells, and that number.
fn usual_width<'a>(rows: impl Iterator<Item = &'a Row>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    rows.for_each(|row| *counts.entry(row.width()).or_insert(0) += 1);
    counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default()
}

/// Passes over titles and details of the export, which fill few of the columns, or stand apart.
fn header_position(rows: &[Row]) -> usize {
    let width = usual_width(rows.iter().filter(|row| row.width() > 1)).1;
    let cells = rows.iter().filter(|row| row.width() == width).flat_map(|row| row.cells().enumerate());
    let used = cells.filter(|(_, cell)| !cell.is_empty()).map(|(column, _)| column).collect::<BTreeSet<_>>().len();
    // A table's index, as pandas and R write it, has no name.
    let named = |row: &Row| row.filled().count() + usize::from(row.cells().next() == Some(""));
    let Some(full) = rows.iter().position(|row| named(row) >= used) else {
        return rows.iter().position(|row| row.filled().count() > 1).unwrap_or(0);
    };
    let apart = rows[..=full].iter().rposition(|row| row.after_gap).unwrap_or(0);
    let position = (apart..full).find(|at| rows[*at].filled().count() * 2 > used).unwrap_or(full);
    if !rows[position].filled().any(is_number) {
        return position;
    }
    // That is likely to be data, under a header that is too short for it.
    rows[..position].iter().position(|row| row.filled().count() > 1 && !row.filled().any(is_number)).unwrap_or(position)
}

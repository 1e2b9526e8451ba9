//! CSV and TSV: a header names the fields, and each row below it is the data of an entry.

mod columns;
mod layout;
mod numbers;
mod rows;

use std::collections::HashSet;
use std::sync::Arc;

use tupled_model::error::clip;

use self::columns::{ColumnScan, Custom, Kind};
use self::layout::Layout;
use self::numbers::{Mark, Number};
pub use self::rows::MOST_COLUMNS;
use self::rows::{Row, Rows};
use super::records::Record;
use super::source::Source;
use crate::failure::{Failure, Outcome};
use crate::formulas::unguarded;
use crate::output::progress;
use crate::values::quoted;

const TOTALS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "sum"];

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "CSV and TSV")]
pub struct TableOptions {
    /// Keep this column as text, though its cells look like numbers or booleans; may be repeated
    #[arg(long, value_name = "COLUMN")]
    text: Vec<String>,
    /// The decimal mark, where the file leaves a doubt; the other one may group thousands
    #[arg(long, value_name = "MARK", ignore_case = true)]
    decimal: Option<Mark>,
    /// The line that names the fields, if the wrong one is found; those above it are passed over
    #[arg(long, alias = "header_line", value_name = "LINE")]
    header_line: Option<u64>,
}

impl TableOptions {
    pub fn are_given(&self) -> bool {
        !self.text.is_empty() || self.decimal.is_some() || self.header_line.is_some()
    }

    /// For each name, whether its column is to be text.
    fn forced(&self, names: &[String]) -> Outcome<Vec<bool>> {
        let is_known = |wanted: &str| names.iter().any(|name| name == wanted);
        let each = self.text.iter().flat_map(|given| match is_known(given) {
            true => vec![given.as_str()],
            false => given.split(',').map(str::trim).collect(),
        });
        let wanted: Vec<&str> = each.collect();
        if let Some(unknown) = wanted.iter().find(|wanted| !is_known(wanted)) {
            let names = names.join(", ");
            return Err(Failure::invalid(format!("--text: no column is called {unknown:?}; there are {names:.400}")));
        }
        Ok(names.iter().map(|name| wanted.contains(&name.as_str())).collect())
    }
}

/// A file whose every row has been seen.
pub struct Table {
    layout: Layout,
    /// For each column, its name as JSON and what it holds. `None` if it has neither a name nor a cell.
    fields: Vec<Option<(String, Kind)>>,
    /// What the user should know of how it has been understood.
    pub notes: Vec<String>,
}

impl Table {
    /// `None` if the file is empty.
    pub fn scan(source: &Source, separator: Option<u8>, options: &TableOptions) -> Outcome<Option<Table>> {
        let Some(layout) = Layout::find(source, separator, options.header_line)? else { return Ok(None) };
        let names = names(&layout.header)?;
        let forced = options.forced(&names)?;
        let mut scans: Vec<_> = names.iter().map(|_| ColumnScan::default()).collect();
        let (mut body, mut totals) = (Body::new(source, &layout), None);
        let (bar, progress) = (progress::bytes("reading", source.size), source.progress());
        while let Some(row) = body.next()? {
            let cells = scans.iter_mut().zip(row.cells()).filter(|(_, cell)| !cell.is_empty());
            cells.for_each(|(scan, cell)| scan.see(cell, row.line));
            let label = row.filled().next().unwrap_or_default().trim_end_matches(':');
            totals = TOTALS.iter().any(|word| label.eq_ignore_ascii_case(word)).then_some(row.line);
            if row.line.is_multiple_of(1024) {
                bar.set_position(progress());
            }
        }

        let mut notes = Vec::from_iter(header_note(&layout, options));
        notes.extend(totals.map(|line| format!("line {line} looks like a row of totals, but becomes an entry too")));
        let judged = scans.iter().zip(&forced).filter(|(_, forced)| !**forced).map(|(scan, _)| scan);
        let custom = Custom::of(judged, layout.separator, options.decimal);
        let mut fields = Vec::new();
        for (((name, scan), forced), heading) in names.iter().zip(&scans).zip(forced).zip(layout.header.cells()) {
            let (kind, note) = if forced { (Kind::Text, None) } else { scan.judge(name, &custom)? };
            notes.extend(note);
            fields.push((!heading.is_empty() || !scan.is_empty()).then(|| (quoted(name), kind)));
        }
        Ok(Some(Table { layout, fields, notes }))
    }

    pub fn records(self: &Arc<Self>, source: &Source) -> impl Iterator<Item = Outcome<Record>> + use<> {
        let (table, mut body) = (self.clone(), Body::new(source, &self.layout));
        std::iter::from_fn(move || body.next().transpose().map(|row| table.record(row?)))
    }

    fn record(&self, row: &Row) -> Outcome<Record> {
        let changed = || Failure::invalid(format!("line {} has changed while the file was being read", row.line));
        let mut text = String::with_capacity(2 * (row.size() + self.layout.header.size()));
        text.push('{');
        for (field, cell) in self.fields.iter().zip(row.cells().chain(std::iter::repeat(""))) {
            let Some((name, kind)) = field else { continue };
            text.extend([if text.len() > 1 { "," } else { "" }, name, ":"]);
            match kind {
                _ if cell.is_empty() => text.push_str("null"),
                Kind::Text => text.push_str(&quoted(unguarded(cell))),
                Kind::Boolean => text.push_str(columns::boolean(cell).ok_or_else(changed)?),
                Kind::Number(mark) => Number::read(cell, *mark).ok_or_else(changed)?.push_json(&mut text),
            }
        }
        Ok(Record { text: text + "}", line: row.line, depth: 1 })
    }
}

/// The name of a column that has none, counting from 0.
pub fn default_name(position: usize) -> String {
    format!("column{}", position + 1)
}

fn names(header: &Row) -> Outcome<Vec<String>> {
    let name = |(position, cell): (usize, &str)| match cell {
        "" => default_name(position),
        _ => unguarded(cell).to_owned(),
    };
    let (names, mut seen) = (Vec::from_iter(header.cells().enumerate().map(name)), HashSet::new());
    if let Some(twice) = names.iter().find(|name| !seen.insert(*name)) {
        let (line, twice) = (header.line, clip(twice));
        return Err(Failure::invalid(format!("line {line}: the header has two columns called {twice:?}; rename one")));
    }
    Ok(names)
}

fn header_note(Layout { header, title, .. }: &Layout, options: &TableOptions) -> Option<String> {
    let line = header.line;
    if let Some(number) =
        header.filled().find(|name| numbers::is_number(name)).filter(|_| options.header_line.is_none())
    {
        return Some(format!("line {line} is taken as the header, though {:?} in it is a number", clip(number)));
    }
    let title = title.as_ref()?.filled().next()?;
    Some(format!("line {line} is taken as the header, and what is above it, from {:?}, is passed over", clip(title)))
}

/// The rows below the header.
struct Body {
    rows: Rows,
    row: Row,
    header: Row,
    /// How many cells a row needs, to reach the last column that has a name.
    needed: usize,
}

impl Body {
    fn new(source: &Source, Layout { separator, header, .. }: &Layout) -> Body {
        let needed =
            header.cells().enumerate().filter(|(_, name)| !name.is_empty()).last().map_or(0, |last| last.0 + 1);
        Body { rows: Rows::new(source, *separator), row: Row::default(), header: header.clone(), needed }
    }

    fn next(&mut self) -> Outcome<Option<&Row>> {
        while self.rows.read(&mut self.row)? {
            let (row, header) = (&self.row, &self.header);
            // Files joined end to end repeat their header.
            if row.line <= header.line || (self.needed > 1 && row.repeats(header)) {
                continue;
            }
            let mend = if row.width() < self.needed {
                "is the row cut short, or no part of the table?"
            } else if row.width() > header.width() && row.cells().skip(header.width()).any(|cell| !cell.is_empty()) {
                "put quotes around a cell that holds the separator"
            } else {
                return Ok(Some(&self.row));
            };
            let (line, cells, start) = (row.line, row.width(), clip(row.filled().next().unwrap_or_default()));
            let (noun, wanted, header) = (if cells == 1 { "cell" } else { "cells" }, header.width(), header.line);
            return Err(Failure::invalid(format!(
                "line {line} has {cells} {noun}, from {start:?}, but the header on line {header} has {wanted}; {mend}"
            )));
        }
        Ok(None)
    }
}

//! Entries as CSV or TSV, with a column for each field that any of them has.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Seek, Write};

use csv::{QuoteStyle, WriterBuilder};
use tupled_model::error::{Error, Exceeded, clip};
use tupled_model::json::Json;

use crate::failure::{Failure, Outcome};
use crate::formulas::guarded;
use crate::import::{MOST_COLUMNS, default_name};
use crate::output;
use crate::values::{field, plain};

const PRINTED_AT_ONCE: usize = 1 << 16;

/// The header comes first but is known last, so the entries wait in a temporary file.
pub struct Table {
    entries: BufWriter<File>,
    /// The members of each entry that are wanted beside its data.
    members: Vec<String>,
    /// The fields of the data, each with its position and the last row that had it.
    columns: HashMap<String, (usize, u64)>,
    rows: u64,
    first_type: Option<String>,
    /// Whether a text starts or ends with white space, which only quotes preserve.
    has_padding: bool,
}

impl Table {
    pub fn new(members: Vec<String>) -> Outcome<Table> {
        let entries = BufWriter::new(tempfile::tempfile().map_err(spool_fault)?);
        Ok(Table { entries, members, columns: HashMap::new(), rows: 0, first_type: None, has_padding: false })
    }

    pub fn add(&mut self, entry: Json<'_>) -> Outcome {
        self.rows += 1;
        let type_name = field(entry, "type");
        if *self.first_type.get_or_insert_with(|| type_name.clone()) != type_name {
            self.want("type");
        }
        if entry.field("rdf").is_some() {
            self.want("graph");
            self.want("rdf");
        }
        for (name, value) in fields(entry) {
            let is_padded = |text: &str| text.trim().len() < text.len();
            self.has_padding |= is_padded(&name) || value.string().is_some_and(|text| is_padded(&text));
            let new = (self.columns.len(), 0);
            let (_, last_row) = self.columns.entry(name.clone()).or_insert(new);
            if std::mem::replace(last_row, self.rows) == self.rows {
                let (id, name) = (field(entry, "id"), clip(&name));
                return Err(Failure::invalid(format!(
                    "entry {id} has two fields for the column {name:?}; export JSON"
                )));
            }
        }
        if self.columns.len() > MOST_COLUMNS {
            let message = "the entries have over 16,384 different fields, which no spreadsheet can show; export JSON";
            return Err(Error::limit(Exceeded::Size, message.to_owned()).into());
        }
        writeln!(self.entries, "{}", entry.text()).map_err(spool_fault)
    }

    fn want(&mut self, member: &str) {
        if !self.members.iter().any(|wanted| wanted == member) {
            self.members.push(member.into());
        }
    }

    pub fn print(mut self, separator: u8) -> Outcome {
        if self.rows == 0 {
            return Ok(());
        } else if self.columns.is_empty() {
            self.want("id");
        }
        let mut file = self.entries.into_inner().map_err(|error| spool_fault(error.into_error()))?;
        file.rewind().map_err(spool_fault)?;
        let mut style = WriterBuilder::new();
        style.delimiter(separator).quote_style(if self.has_padding {
            QuoteStyle::Always
        } else {
            QuoteStyle::Necessary
        });

        let first = self.members.len();
        let mut header: Vec<_> = self.members.iter().map(|member| format!("entry.{member}")).collect();
        header.resize(first + self.columns.len(), String::new());
        self.columns.iter().for_each(|(name, (position, _))| header[first + position] = guarded(name).into());
        let (mut rows, mut bytes) = (vec![header], 0);
        for line in BufReader::new(file).lines() {
            let line = line.map_err(spool_fault)?;
            let entry = Json::new(&line);
            let mut row: Vec<_> =
                self.members.iter().map(|name| entry.field(name).map(cell).unwrap_or_default()).collect();
            row.resize(first + self.columns.len(), String::new());
            fields(entry).into_iter().for_each(|(name, value)| row[first + self.columns[&name].0] = cell(value));
            bytes += line.len() + row.len();
            rows.push(row);
            if bytes >= PRINTED_AT_ONCE {
                print_rows(&style, &std::mem::take(&mut rows))?;
                bytes = 0;
            }
        }
        print_rows(&style, &rows)
    }
}

fn print_rows(style: &WriterBuilder, rows: &[Vec<String>]) -> Outcome {
    let mut writer = style.from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.write_record(row)).expect("the rows are of one length");
    let text = String::from_utf8(writer.into_inner().expect("it writes to memory")).expect("the cells are text");
    output::print(&if io::stdout().is_terminal() { output::visible_lines(&text) } else { text })
}

/// The values in an entry's data, by their paths with dots. A tuple's are named for their positions.
fn fields(entry: Json<'_>) -> Vec<(String, Json<'_>)> {
    fn flatten<'a>(object: Json<'a>, prefix: &str, found: &mut Vec<(String, Json<'a>)>) {
        for (name, value) in object.members() {
            let name = format!("{prefix}{}", plain(name));
            match value.members().next() {
                Some(_) => flatten(value, &(name + "."), found),
                None => found.push((name, value)),
            }
        }
    }
    let data = entry.field("data").unwrap_or(Json::new("{}"));
    let mut found: Vec<_> =
        data.elements().enumerate().map(|(position, value)| (default_name(position), value)).collect();
    flatten(data, "", &mut found);
    found
}

fn cell(value: Json<'_>) -> String {
    match value.string() {
        Some(text) => guarded(&text).into(),
        None if value.is_null() => String::new(),
        None => value.text().into(),
    }
}

fn spool_fault(error: io::Error) -> Failure {
    Failure::local("cannot keep the entries in a temporary file; set TMPDIR", &error)
}

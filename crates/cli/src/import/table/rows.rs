//! Splits a table into rows of cells, holding only one row at a time.
//!
//! The parser is driven a cell at a time, because left to itself it forgives a quote that is never closed, and reads
//! the rest of the file as one cell.

use std::io::BufRead;

use csv_core::{ReadFieldResult, ReaderBuilder};
use tupled_model::error::{Error, Exceeded};
use tupled_model::limits::Limits;

use crate::failure::{Failure, Outcome};
use crate::import::source::{Reader, Source, not_utf8, unreadable};

/// As many as a spreadsheet has.
pub const MOST_COLUMNS: usize = 16_384;

#[derive(Clone, Default)]
pub struct Row {
    pub line: u64,
    /// Whether an empty row came just before it.
    pub after_gap: bool,
    text: String,
    ends: Vec<usize>,
}

impl Row {
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(start, end)| &self.text[*start..*end])
    }

    pub fn width(&self) -> usize {
        self.ends.len()
    }

    pub fn size(&self) -> usize {
        self.text.len() + self.ends.len()
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|cell| !cell.is_empty())
    }

    pub fn repeats(&self, other: &Row) -> bool {
        self.text == other.text && self.ends == other.ends
    }
}

pub struct Rows {
    reader: Reader,
    parser: csv_core::Reader,
    separator: u8,
    line: u64,
    after_return: bool,
    /// The cell being read: as the file spells it, and as the parser understands it.
    spelled: Vec<u8>,
    meant: Vec<u8>,
    scratch: Box<[u8; 4096]>,
}

impl Rows {
    pub fn new(source: &Source, separator: u8) -> Rows {
        Rows {
            reader: source.text(),
            parser: ReaderBuilder::new().delimiter(separator).build(),
            separator,
            line: 1,
            after_return: false,
            spelled: Vec::new(),
            meant: Vec::new(),
            scratch: Box::new([0; 4096]),
        }
    }

    /// Reads the next row that is not empty. False at the end.
    pub fn read(&mut self, row: &mut Row) -> Outcome<bool> {
        let first_line = self.line;
        loop {
            if self.skip(b" \r\n")?.is_none() {
                return Ok(false);
            }
            // Files joined end to end have byte-order marks between them.
            if self.reader.buffer().starts_with("\u{FEFF}".as_bytes()) {
                self.reader.consume('\u{FEFF}'.len_utf8());
                continue;
            }
            row.text.clear();
            row.ends.clear();
            (row.line, row.after_gap) = (self.line, self.line > first_line);
            while !self.read_cell(row)? {
                if row.ends.len() == MOST_COLUMNS {
                    return Err(too_much(row, "the row has over 16,384 cells"));
                }
            }
            if !row.text.is_empty() {
                return Ok(true);
            }
        }
    }

    /// Says whether the cell ends its row.
    fn read_cell(&mut self, row: &mut Row) -> Outcome<bool> {
        let (is_quoted, line) = (self.skip(b" ")? == Some(b'"'), self.line);
        self.spelled.clear();
        self.meant.clear();
        let ends_row = loop {
            let ahead = self.reader.fill_buf().map_err(unreadable)?;
            let (result, read, written) = self.parser.read_field(ahead, &mut self.scratch[..]);
            self.meant.extend_from_slice(&self.scratch[..written]);
            if is_quoted {
                self.spelled.extend_from_slice(&ahead[..read]);
            }
            self.advance(read);
            match result {
                ReadFieldResult::Field { record_end } => break record_end,
                ReadFieldResult::End => break true,
                _ if row.text.len() + self.meant.len() <= Limits::default().request => {}
                _ if is_quoted => return Err(unclosed(line)),
                _ => return Err(too_much(row, "the row is over 64 MiB")),
            }
        };
        let cell = if is_quoted { self.unquoted().ok_or_else(|| unclosed(line))? } else { &self.meant };
        let cell = str::from_utf8(cell).map_err(|_| not_utf8(line))?;
        row.text.push_str(if is_quoted { cell } else { cell.trim() });
        row.ends.push(row.text.len());
        Ok(ends_row)
    }

    /// The text of a cell that starts with a quote. `None` if the quote has swallowed what follows the cell.
    fn unquoted(&self) -> Option<&[u8]> {
        let is_break = |byte: &u8| [self.separator, b'\r', b'\n'].contains(byte);
        let spelled = self.spelled.split_last().filter(|(last, _)| is_break(last)).map_or(&*self.spelled, |cut| cut.1);
        let (padded, spelled) = (spelled.len(), spelled.trim_ascii_end());
        let quotes = |bytes: &[u8]| bytes.iter().filter(|byte| **byte == b'"').count();
        if spelled.ends_with(b"\"") && quotes(spelled) == 2 + 2 * quotes(&self.meant) {
            return self.meant.get(..self.meant.len().checked_sub(padded - spelled.len())?);
        }
        // Such as `"Ulysses" by Joyce`, from a program that never quotes.
        (quotes(spelled) > 1 && !spelled.iter().any(is_break)).then_some(spelled)
    }

    /// Gives the first byte that is not one of these.
    fn skip(&mut self, unwanted: &[u8]) -> Outcome<Option<u8>> {
        loop {
            match self.reader.fill_buf().map_err(unreadable)?.first().copied() {
                Some(byte) if unwanted.contains(&byte) => self.advance(1),
                byte => return Ok(byte),
            }
        }
    }

    fn advance(&mut self, length: usize) {
        for &byte in &self.reader.buffer()[..length] {
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
            self.after_return = byte == b'\r';
        }
        self.reader.consume(length);
    }
}

fn unclosed(line: u64) -> Failure {
    Failure::invalid(format!(
        "line {line}: a cell opens with a quote and does not end with one; was the file cut short? \
         A quote inside quotes is written twice"
    ))
}

fn too_much(row: &Row, cause: &str) -> Failure {
    Error::limit(Exceeded::Size, format!("line {}: {cause}", row.line)).into()
}

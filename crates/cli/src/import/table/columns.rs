//! Decides what each column holds, from all of its cells.

use tupled_model::error::clip;

use super::numbers::{Mark, Number, is_number_with_unit};
use crate::failure::{Failure, Outcome};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Boolean,
    Number(Mark),
}

pub fn boolean(cell: &str) -> Option<&'static str> {
    ["true", "false"].into_iter().find(|word| cell.eq_ignore_ascii_case(word))
}

/// A cell to show to the user, and its line.
struct Example(u64, String);

/// What has been seen of one column.
#[derive(Default)]
pub struct ColumnScan {
    filled: u64,
    booleans: u64,
    /// Cells that are a number with one mark or the other, or would be without their unit.
    numbers: u64,
    no_number: Option<Example>,
    /// The first cell that is no number with a decimal point, and likewise with a decimal comma.
    not_with_point: Option<Example>,
    not_with_comma: Option<Example>,
    /// One that is a different number with each mark: `1,234` for choice, or else `1.234`.
    ambiguous: Option<Example>,
}

/// What the whole file says of its numbers.
pub struct Custom {
    /// The user's word, which ends all doubt.
    told: Option<Mark>,
    has_semicolons: bool,
    /// The one mark that the columns with no doubt in them use.
    usual: Option<Mark>,
}

impl Custom {
    pub fn of<'a>(scans: impl Iterator<Item = &'a ColumnScan>, separator: u8, told: Option<Mark>) -> Custom {
        let marks: Vec<Mark> = scans.filter_map(ColumnScan::only_mark).collect();
        let usual = marks.first().copied().filter(|first| marks.iter().all(|mark| mark == first));
        Custom { told, has_semicolons: separator == b';', usual }
    }
}

impl ColumnScan {
    /// For a cell that is not empty.
    pub fn see(&mut self, cell: &str, line: u64) {
        let note = |example: &mut Option<Example>| _ = example.get_or_insert_with(|| Example(line, clip(cell).into()));
        let [point, comma] = Mark::BOTH.map(|mark| Number::read(cell, mark));
        self.filled += 1;
        self.booleans += u64::from(boolean(cell).is_some());
        self.numbers += u64::from(point.is_some() || comma.is_some() || is_number_with_unit(cell));
        match (point, comma) {
            (Some(point), Some(comma)) if point == comma => {}
            (Some(_), Some(_)) => {
                self.ambiguous.take_if(|known| cell.contains(',') && !known.1.contains(','));
                note(&mut self.ambiguous)
            }
            (Some(_), None) => note(&mut self.not_with_comma),
            (None, Some(_)) => note(&mut self.not_with_point),
            (None, None) => note(&mut self.no_number),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.filled == 0
    }

    fn only_mark(&self) -> Option<Mark> {
        match (&self.no_number, &self.not_with_point, &self.not_with_comma) {
            (None, None, Some(_)) => Some(Mark::Point),
            (None, Some(_), None) => Some(Mark::Comma),
            _ => None,
        }
    }

    /// Also gives what the user should hear, if a column that is mostly numbers stays text.
    pub fn judge(&self, name: &str, custom: &Custom) -> Outcome<(Kind, Option<String>)> {
        if self.booleans == self.filled {
            return Ok((Kind::Boolean, None));
        }
        let name = clip(name);
        let text = |Example(line, cell): &Example, cause: &str| {
            let note = format!("the column {name:?} stays text, because {cell:?} on line {line} {cause}");
            Ok((Kind::Text, (self.numbers * 2 >= self.filled).then_some(note)))
        };
        if let Some(example) = &self.no_number {
            return text(example, "is not a number");
        }
        let mark = match (custom.told, &self.not_with_point, &self.not_with_comma) {
            (Some(Mark::Point), Some(example), _) => return text(example, "is not a number with a decimal point"),
            (Some(Mark::Comma), _, Some(example)) => return text(example, "is not a number with a decimal comma"),
            (Some(told), ..) => told,
            (None, Some(comma), Some(Example(line, cell))) => {
                return text(comma, &format!("has another decimal mark than {cell:?} on line {line}"));
            }
            (None, Some(_), None) if custom.has_semicolons => Mark::Comma,
            (None, Some(example), None) => return text(example, "is a number only with --decimal comma"),
            (None, None, Some(_)) => Mark::Point,
            (None, None, None) => self.settle_doubt(name, custom)?,
        };
        Ok((Kind::Number(mark), None))
    }

    fn settle_doubt(&self, name: &str, custom: &Custom) -> Outcome<Mark> {
        let doubt = self.ambiguous.as_ref().filter(|Example(_, cell)| custom.has_semicolons || cell.contains(','));
        let Some(Example(line, cell)) = doubt else { return Ok(Mark::Point) };
        custom.usual.filter(|usual| custom.has_semicolons || *usual == Mark::Point).ok_or_else(|| {
            let [point, comma] = Mark::BOTH.map(|mark| {
                let mut json = String::new();
                if let Some(number) = Number::read(cell, mark) {
                    number.push_json(&mut json);
                }
                json
            });
            Failure::invalid(format!(
                "line {line}: {cell:?} in the column {name:?} is ambiguous, as the mark may be for thousands or \
                 decimals; give --decimal point for {point}, --decimal comma for {comma}, or --text {name:?}"
            ))
        })
    }
}

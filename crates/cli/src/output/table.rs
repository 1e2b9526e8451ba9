//! Columns of text that fit the terminal.

use console::{Alignment, Style, measure_text_width, pad_str, style, truncate_str};

use super::terminal::visible;

const GAP: &str = "  ";
const WIDEST_INNER_COLUMN: usize = 40;
const NARROWEST_LAST_COLUMN: usize = 24;

/// Rows may come in several lots. A column stays out until it has something to show, and the last is cut to fit.
pub struct Table {
    headings: Vec<String>,
    /// Zero for a column that is not shown.
    widths: Vec<usize>,
    cuts: bool,
}

impl Table {
    pub fn new(headings: &[impl AsRef<str>]) -> Table {
        let headings: Vec<_> = headings.iter().map(|heading| visible(heading.as_ref()).to_uppercase()).collect();
        Table { widths: vec![0; headings.len()], headings, cuts: true }
    }

    /// Lets lines run past the terminal's edge instead.
    pub fn uncut(self) -> Table {
        Table { cuts: false, ..self }
    }

    pub fn render(&mut self, rows: impl IntoIterator<Item = Vec<String>>) -> String {
        let shown = |cell: String| visible(&cell[..cell.floor_char_boundary(2000)]).into_owned();
        let rows: Vec<Vec<_>> = rows.into_iter().map(|row| row.into_iter().map(shown).collect()).collect();
        let (widest, terminal) =
            if self.cuts { (WIDEST_INNER_COLUMN, super::terminal::width()) } else { (usize::MAX, usize::MAX) };
        let before = self.widths.clone();
        for row in &rows {
            for ((width, heading), cell) in self.widths.iter_mut().zip(&self.headings).zip(row) {
                if !cell.is_empty() {
                    *width = measure_text_width(cell).min(widest).max(heading.len()).max(*width);
                }
            }
        }
        let mut out = String::new();
        if self.widths != before {
            out += &format!("{}\n", style(self.line(&self.headings, terminal)).bold());
        }
        rows.iter().fold(out, |out, row| out + &self.line(row, terminal) + "\n")
    }

    fn line(&self, cells: &[String], terminal: usize) -> String {
        let last = self.widths.iter().rposition(|&width| width > 0).unwrap_or(0);
        let (mut line, mut used) = (String::new(), 0);
        for (column, (cell, &width)) in cells.iter().zip(&self.widths).enumerate().filter(|(_, (_, width))| **width > 0)
        {
            let room = if column == last { terminal.saturating_sub(used).max(NARROWEST_LAST_COLUMN) } else { width };
            let cell = if measure_text_width(cell) > room { truncate_str(cell, room, "…") } else { cell.into() };
            let cell =
                if column == last { cell } else { pad_str(&cell, width, Alignment::Left, None).into_owned().into() };
            let paint = if self.headings[column] == "STATE" { colour_of(cell.trim_end()) } else { Style::new() };
            line += &format!("{}{GAP}", paint.apply_to(cell));
            used += width + GAP.len();
        }
        line.trim_end().to_owned()
    }
}

/// The colour of a state or an event.
pub fn colour_of(word: &str) -> Style {
    match word {
        "ready" | "written" => Style::new().green(),
        "claimed" | "released" | "updated" | "progress" => Style::new().yellow(),
        "blocked" | "delayed" | "moving" | "moved" | "current" | "synced" => Style::new().cyan(),
        "dead" | "expired" | "deleted" | "gap" => Style::new().red(),
        "taken" | "acked" | "done" => Style::new().magenta(),
        _ => Style::new(),
    }
}

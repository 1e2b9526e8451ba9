//! JSON in colour, indented where it does not fit on a line.

use console::style;
use tupled_model::json::Json;

use super::terminal::visible;

pub fn pretty(value: Json<'_>) -> String {
    let mut out = String::new();
    write(value, 0, 0, super::terminal::width(), &mut out);
    out + "\n"
}

fn write(value: Json<'_>, indent: usize, used: usize, width: usize, out: &mut String) {
    let (brackets, items): (_, Vec<_>) = if value.is_object() {
        (['{', '}'], value.members().map(|(key, value)| (Some(key), value)).collect())
    } else if value.is_array() {
        (['[', ']'], value.elements().map(|value| (None, value)).collect())
    } else {
        let text = style(visible(value.text()));
        return out.push_str(&if value.is_string() { text.green() } else { text.yellow() }.to_string());
    };
    let spaces = value.text().bytes().filter(|byte| b",:".contains(byte)).count();
    let fits = items.is_empty() || used + value.text().len() + spaces < width;
    let new_line = |indent| format!("\n{}", " ".repeat(indent));
    out.push(brackets[0]);
    for (position, (key, item)) in items.into_iter().enumerate() {
        if position > 0 {
            out.push_str(if fits { ", " } else { "," });
        }
        if !fits {
            out.push_str(&new_line(indent + 2));
        }
        if let Some(key) = key {
            out.push_str(&format!("{}: ", style(visible(key.text())).cyan()));
        }
        let used = if fits { 0 } else { indent + 2 + key.map_or(0, |key| key.text().len() + 2) };
        write(item, indent + 2, used, width, out);
    }
    if !fits {
        out.push_str(&new_line(indent));
    }
    out.push(brackets[1]);
}

pub fn or_else(table: String, nothing: &str) -> String {
    if table.is_empty() { format!("{}\n", style(nothing).dim()) } else { table }
}

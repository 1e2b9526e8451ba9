//! A query's result on a terminal.

use tupled_model::json::Json;
use tupled_model::json::text::{elements, field, plain};

use super::pretty::or_else;
use super::table::Table;
use super::terminal::{visible, visible_lines};

pub fn result(reply: Json<'_>) -> String {
    let Some((head, results)) = reply.field("head").zip(reply.field("results")) else {
        return match reply.field("boolean") {
            Some(truth) => format!("{}\n", visible(truth.text())),
            None => visible_lines(&field(reply, "rdf")),
        };
    };
    let names: Vec<_> = elements(head, "vars").into_iter().map(plain).collect();
    let row =
        |solution: Json<'_>| names.iter().map(|name| solution.field(name).map(term).unwrap_or_default()).collect();
    let solutions = elements(results, "bindings");
    let nothing =
        if solutions.is_empty() { "no solutions".into() } else { format!("{} with nothing bound", solutions.len()) };
    // IRIs tend to differ only at their ends, so none may be cut.
    or_else(Table::new(&names).uncut().render(solutions.into_iter().map(row)), &nothing)
}

fn term(term: Json<'_>) -> String {
    let value = field(term, "value");
    match (field(term, "type").as_str(), term.field("xml:lang")) {
        ("uri", _) => format!("<{value}>"),
        ("bnode", _) => format!("_:{value}"),
        (_, Some(language)) => format!("{value} @{}", plain(language)),
        _ if value.is_empty() => r#""""#.into(),
        _ => value,
    }
}

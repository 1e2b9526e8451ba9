//! One entry of a file, on its way to the server.

use tupled_model::json::Json;
use tupled_model::token::Id;
use tupled_model::type_name::is_system;

use crate::failure::{Failure, Outcome};
use crate::values::field;

pub struct Step {
    /// A `write` step of `atomic`.
    pub text: String,
    /// 0 for a graph, which has no one line.
    pub line: u64,
    /// How deep its data nests, or that of an earlier step if that is deeper.
    pub depth: usize,
    /// The version that it will have unless it replaces an entry.
    pub version: u64,
    pub is_link: bool,
    pub ties: Ties,
}

pub type Steps = Box<dyn Iterator<Item = Outcome<Step>> + Send>;

/// How an exported entry is bound to others, by the ids that they had in the old space.
#[derive(Default)]
pub struct Ties {
    pub id: Id,
    pub needs: Vec<Id>,
    /// The JSON of the input from each need that has finished.
    pub inputs: Vec<(Id, String)>,
    pub has_progress: bool,
    pub is_record: bool,
    pub is_configuration: bool,
}

impl Ties {
    pub fn of(entry: Json<'_>) -> Outcome<Ties> {
        let list = |name| match entry.field(name).filter(|list| !list.is_null()) {
            Some(list) if !list.is_array() => Err(Failure::invalid(format!("{name} must be a list"))),
            list => Ok(list.into_iter().flat_map(Json::elements)),
        };
        let needs: Vec<_> = list("needs")?.map(|need| Id::parse(&need.string().unwrap_or_default())).collect();
        if needs.contains(&Id(0)) {
            return Err(Failure::invalid(r#"needs must be a list of ids, such as ["e42"]"#));
        }
        let id_of = |object: Json<'_>| Id::parse(&field(object, "id"));
        Ok(Ties {
            id: id_of(entry),
            needs,
            inputs: list("inputs")?.map(|input| (id_of(input), input.text().to_owned())).collect(),
            has_progress: entry.field("progress").is_some(),
            is_record: entry.field("finished_at").is_some(),
            is_configuration: is_system(&field(entry, "type")),
        })
    }
}

//! Adds, lists and removes one kind of configuration.

use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::connection::{Connection, Link};
use crate::failure::{Failure, Outcome};
use crate::operations::list;
use crate::output::table::Table;
use crate::output::{self, Output, views};
use crate::values::{self, field};

/// The entries of the type `sys.NOUN`, by key.
pub struct Keyed {
    noun: &'static str,
    pub(super) link: Link,
    pub(super) output: Output,
}

impl Keyed {
    pub async fn open(noun: &'static str, connection: &Connection, output: Output) -> Outcome<Keyed> {
        connection.check_space_is_not_blank()?;
        Ok(Keyed { noun, link: connection.open().await?, output })
    }

    pub(super) fn call(&self, op: Op) -> Call<'static> {
        Call::new(op, "").with(Param::Type, format!("sys.{}", self.noun))
    }

    pub async fn add(&self, key: String, data: String) -> Outcome {
        let done = format!("saved the {} {}\n", self.noun, output::visible(&key));
        let reply = self.link.ask(self.call(Op::Write).with(Param::Data, data).with(Param::Key, key)).await?;
        output::print(&self.output.render(Json::new(&reply), |_| done))
    }

    /// The key and the JSON of each, in order of key.
    pub async fn all(&self) -> Outcome<Vec<(String, String)>> {
        let mut entries = Vec::new();
        let pages = list::pages(&self.link, self.call(Op::List), |page| {
            entries.extend(page.iter().map(|entry| (field(*entry, "key"), entry.text().to_owned())));
            Ok(())
        });
        pages.await?;
        entries.sort();
        Ok(entries)
    }

    pub async fn find(&self, key: &str) -> Outcome<Option<String>> {
        let page = self.link.ask(self.call(Op::List).with(Param::Key, key.to_owned())).await?;
        Ok(values::elements(Json::new(&page), "entries").first().map(|entry| entry.text().to_owned()))
    }

    pub fn missing(&self, key: &str) -> Failure {
        let noun = self.noun;
        let message = format!("there is no {noun} {key:?}; `tupled {noun} list` shows the ones there are");
        Error::new(Code::NotFound, message).into()
    }

    /// `columns` are the members of the data that a terminal shows.
    pub async fn list(&self, columns: &[&str]) -> Outcome {
        let entries = self.all().await?;
        if !self.output.for_people() {
            return output::print(&output::json_lines(entries.iter().map(|(_, entry)| Json::new(entry))));
        }
        let rows = entries.into_iter().map(|(key, entry)| {
            let data = field(Json::new(&entry), "data");
            std::iter::once(key).chain(columns.iter().map(|name| field(Json::new(&data), name))).collect()
        });
        let table = Table::new(&[&[self.noun], columns].concat()).render(rows);
        output::print(&views::or_else(table, &format!("no {}s", self.noun)))
    }

    pub async fn remove(&self, key: String) -> Outcome {
        let noun = self.noun;
        let reply = self.link.ask(self.call(Op::Purge).with(Param::Key, key.clone())).await?;
        if field(Json::new(&reply), "count") == "0" {
            return Err(self.missing(&key));
        }
        let done = |_: Json<'_>| format!("removed the {noun} {}\n", output::visible(&key));
        output::print(&self.output.render(Json::new(r#"{"ok":true}"#), done))
    }
}

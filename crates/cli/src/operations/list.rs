//! `list`, from the first page to the last.

use tupled_model::call::Call;
use tupled_model::error::Exceeded;
use tupled_model::json::Json;
use tupled_model::parameter::Param;

use crate::connection::Link;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output, views};
use crate::values;

pub async fn run(link: &Link, call: Call<'static>, output: Output) -> Outcome {
    let (mut table, mut any) = (views::entry_table(), false);
    let rest = pages(link, call, |entries| {
        any |= !entries.is_empty();
        let entries = entries.iter().copied();
        output::print(&if output.for_people() {
            table.render(entries.map(views::entry_row))
        } else {
            output::json_lines(entries)
        })
    });
    match rest.await? {
        Some(cursor) => output::hint(&format!("there may be more: add --after {cursor}")),
        None if !any => output::hint("no entries match"),
        None => {}
    }
    Ok(())
}

/// Hands over each page of entries. If the call's `limit` ends it early, gives the cursor to go on from.
pub async fn pages(
    link: &Link,
    mut call: Call<'static>,
    mut each: impl FnMut(&[Json<'_>]) -> Outcome,
) -> Outcome<Option<String>> {
    let mut pager = Pager::new(&mut call)?;
    let mut unreachable = String::new();
    loop {
        let reply = pager.ask(link, &call).await?;
        let reply = Json::new(&reply);
        let entries = values::elements(reply, "entries");
        each(&entries)?;
        if unreachable != values::field(reply, "unreachable") {
            unreachable = values::field(reply, "unreachable");
            warn_of_unreachable(reply);
        }
        match reply.field("next").and_then(Json::string) {
            Some(next) if pager.wants_more_after(entries.len()) => call.set(Param::After, next.into_owned()),
            next => return Ok(next.map(Into::into)),
        }
    }
}

/// Spreads the user's `--limit` over as many requests as it takes.
pub(super) struct Pager {
    left: u64,
    page: u64,
}

impl Pager {
    pub fn new(call: &mut Call<'_>) -> Outcome<Pager> {
        match call.remove(Param::Limit).map_or(Ok(u64::MAX), |limit| limit.parse()) {
            Ok(left @ 1..) => Ok(Pager { left, page: 1000 }),
            _ => Err(Failure::invalid("--limit must be 1 or more")),
        }
    }

    pub async fn ask(&mut self, link: &Link, call: &Call<'static>) -> Outcome<String> {
        loop {
            match link.ask(call.clone().with(Param::Limit, self.page.min(self.left).to_string())).await {
                // This server allows less in one reply.
                Err(error) if error.exceeded == Some(Exceeded::Size) && self.page > 1 => self.page /= 10,
                reply => return Ok(reply?),
            }
        }
    }

    pub fn wants_more_after(&mut self, received: usize) -> bool {
        self.left = self.left.saturating_sub(received as u64);
        self.left > 0
    }
}

pub(super) fn warn_of_unreachable(reply: Json<'_>) {
    let spaces: Vec<_> = values::elements(reply, "unreachable").into_iter().map(values::plain).collect();
    if !spaces.is_empty() {
        output::note(&format!("this leaves out the spaces that could not be reached: {}", spaces.join(", ")));
    }
}

//! An agent's name, the claims with which it can carry on, and what it took last.

use tupled_model::call::Call;
use tupled_model::error::{Code, Error, clip, refuse};
use tupled_model::json::Json;
use tupled_model::json::text::{elements, field, members, plain, quoted};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::arguments::{self, Given};
use super::catalogue::FORMER_NAME;
use super::replies;
use crate::agent::Agent;
use crate::presence;
use crate::profile::Profile;

const MOST_CLAIMS: &str = "20";
const MOST_TAKEN: usize = 3;

pub async fn run(agent: &Agent, mut given: Given) -> Result<String, Error> {
    let profile = &agent.profile;
    let (mut pages, mut taken) = (vec![held_by(agent, profile).await?], Vec::new());
    add_taken(agent, profile, &mut taken).await?;
    let former = arguments::remove(&mut given, FORMER_NAME).map(|name| plain(Json::new(&name)));
    if let Some(former) = former.filter(|former| *former != profile.name()) {
        let former = Profile::new(Some(&former), "{}")?;
        require_absent(agent, former.name()).await?;
        pages.push(held_by(agent, &former).await?);
        add_taken(agent, &former, &mut taken).await?;
    }
    let claims = Vec::from_iter(pages.iter().flat_map(|page| elements(Json::new(page), "entries")));
    let mut shown = vec![("name", quoted(&profile.name()))];
    shown.extend(profile.roles());
    shown.extend([("space", quoted(agent.space.name())), ("claims", replies::several(&claims))]);
    if !taken.is_empty() {
        shown.push(("taken", replies::several(&Vec::from_iter(taken.iter().map(|record| Json::new(record))))));
    }
    if pages.iter().any(|page| Json::new(page).field("next").is_some_and(Json::is_string)) {
        shown.push(("hint", quoted("you hold more; finish or release these to see the rest")));
    }
    Ok(members(shown))
}

async fn held_by(agent: &Agent, holder: &Profile) -> Result<String, Error> {
    let list = Call::new(Op::List, "").with(Param::Type, "*").with(Param::Limit, MOST_CLAIMS);
    unless_barred(agent.ask(list.with(Param::Holder, holder.address())).await)
}

/// Keeps the latest records of the taker's takes in `latest`. They are listed in the order written, not taken.
async fn add_taken(agent: &Agent, taker: &Profile, latest: &mut Vec<String>) -> Result<(), Error> {
    let mut list = Call::new(Op::List, "").with(Param::Type, "*").with(Param::State, "taken");
    list.set(Param::Holder, taker.address());
    loop {
        let page = unless_barred(agent.ask(list.clone()).await)?;
        latest.extend(elements(Json::new(&page), "entries").iter().map(|record| record.text().to_owned()));
        latest.sort_by_cached_key(|record| field(Json::new(record), "finished_at"));
        latest.drain(..latest.len().saturating_sub(MOST_TAKEN));
        let Some(next) = Json::new(&page).field("next").and_then(Json::string) else { return Ok(()) };
        list.set(Param::After, next.into_owned());
    }
}

/// Two agents would otherwise work under one claim.
async fn require_absent(agent: &Agent, name: String) -> Result<(), Error> {
    let page = unless_barred(agent.ask(presence::find(Op::List, name.clone())).await)?;
    if elements(Json::new(&page), "entries").is_empty() {
        return Ok(());
    }
    let name = clip(&name);
    Err(refuse!(
        Conflict,
        "{name:?} is still on the board; if that was you, ask again once its agent entry has expired"
    ))
}

/// A token that may not look has nothing to find.
fn unless_barred(page: Result<String, Error>) -> Result<String, Error> {
    page.or_else(|error| if error.code == Code::NoPerm { Ok("{}".into()) } else { Err(error) })
}

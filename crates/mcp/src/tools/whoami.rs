//! An agent's name, and the claims with which it can carry on.

use tupled_model::call::Call;
use tupled_model::error::{Code, Error, clip, refuse};
use tupled_model::json::Json;
use tupled_model::json::text::{elements, members, plain, quoted};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::arguments::{self, Given};
use super::catalogue::FORMER_NAME;
use super::replies;
use crate::agent::Agent;
use crate::presence;
use crate::profile::Profile;

const MOST_CLAIMS: &str = "20";

pub async fn run(agent: &Agent, mut given: Given) -> Result<String, Error> {
    let profile = &agent.profile;
    let mut pages = vec![held_by(agent, profile).await?];
    let former = arguments::remove(&mut given, FORMER_NAME).map(|name| plain(Json::new(&name)));
    if let Some(former) = former.filter(|former| *former != profile.name()) {
        let former = Profile::new(Some(&former), "{}")?;
        require_absent(agent, former.name()).await?;
        pages.push(held_by(agent, &former).await?);
    }
    let claims = Vec::from_iter(pages.iter().flat_map(|page| elements(Json::new(page), "entries")));
    let mut shown = vec![("name", quoted(&profile.name()))];
    shown.extend(profile.roles());
    shown.extend([("space", quoted(agent.space.name())), ("claims", replies::several(&claims))]);
    if pages.iter().any(|page| Json::new(page).field("next").is_some_and(Json::is_string)) {
        shown.push(("hint", quoted("you hold more; finish or release these to see the rest")));
    }
    Ok(members(shown))
}

async fn held_by(agent: &Agent, holder: &Profile) -> Result<String, Error> {
    let list = Call::new(Op::List, "").with(Param::Type, "*").with(Param::Limit, MOST_CLAIMS);
    unless_barred(agent.ask(list.with(Param::Holder, holder.address())).await)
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

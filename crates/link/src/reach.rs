//! Which sites a scope covers, and which of those can be reached.

use std::collections::BTreeSet;

use tupled_model::error::{Error, clip, invalid, refuse};
use tupled_model::operation::Op;
use tupled_model::request::{Request, Scope, Step, Verb};
use tupled_model::type_name::is_system;

use crate::error::Result;
use crate::metadata::SiteId;
use crate::names::require_one;
use crate::parts::Parts;
use crate::permit::Need;
use crate::state::State;

const MOST_LISTED: usize = 40;
/// What a reply calls the caller's own space.
pub const LOCAL: &str = "local";

/// The other sites in a scope.
#[derive(Default)]
pub struct Reach {
    /// One that can be reached, but has nothing to show for the types, has no part.
    pub parts: Parts,
    /// With those that a link which is down may have put partly out of reach.
    pub unreachable: BTreeSet<String>,
}

impl State {
    /// The site that a scope names, which may be this one. A link that has never been up leads to none.
    pub fn site_named(&self, name: &str) -> Result<Option<SiteId>> {
        if let Some(link) = self.links.get(name) {
            return Ok(link.private.peer);
        }
        let (own, known, mut sites) = (&self.map.own, self.map.known(), self.sites_named(name));
        if sites.contains(&own.site) {
            return Ok(Some(own.site));
        }
        sites.retain(|site| known.contains(site));
        require_one(name, &sites)?;
        if sites.is_empty() && name == own.name {
            return Ok(Some(own.site));
        }
        let unmet = || self.map.never_met(&self.map.reachable());
        if sites.is_empty() && !unmet().iter().any(|link| link == name) {
            return Err(unknown(name, known.into_iter().map(|site| self.name_of(site)).chain(unmet()).collect()));
        }
        Ok(sites.pop_first())
    }

    pub fn parts_in(&self, scope: &Scope, need: Need, types: &str) -> Parts {
        let mut parts = self.map.parts(need, types);
        if let Scope::Named(name) = scope {
            let named = self.site_named(name).ok().flatten();
            parts.retain(|part, _| Some(part.site) == named);
        }
        parts
    }

    pub fn unreachable_in(&self, scope: &Scope, need: Need, types: &str) -> BTreeSet<String> {
        let reachable = self.map.reachable();
        let cut_off = self.map.partly_cut_off(need, types, &reachable);
        let is_away = |site: &SiteId| !reachable.contains_key(site) || cut_off.contains(site);
        match scope {
            Scope::Named(name) => match self.site_named(name).ok().flatten() {
                Some(site) => is_away(&site).then(|| self.name_of(site)).into_iter().collect(),
                None => BTreeSet::from([name.to_string()]),
            },
            _ => {
                let away = self.map.known().into_iter().filter(is_away);
                away.map(|site| self.name_of(site)).chain(self.map.never_met(&reachable)).collect()
            }
        }
    }

    pub fn reach(&self, scope: &Scope, need: Need, types: &str) -> Reach {
        Reach { parts: self.parts_in(scope, need, types), unreachable: self.unreachable_in(scope, need, types) }
    }
}

pub fn unknown(name: &str, known: BTreeSet<String>) -> Error {
    let listed = Vec::from_iter(known.iter().take(MOST_LISTED).map(|name| format!("{name:.200}"))).join(", ");
    let choices = match known.len() {
        0 => "this space has no links, so give local or all".into(),
        1..=MOST_LISTED => format!("give local, all or one of {listed}"),
        count => format!("give local, all or one of {listed} and {} more", count - MOST_LISTED),
    };
    invalid!("scope: no linked space is called {:?}; {choices}", clip(name))
}

/// Refuses the options that have no meaning across spaces.
pub fn check(request: &Request) -> Result {
    if let [Step::Write(write)] = request.action.steps() {
        let obstacles = [
            (request.scope == Scope::All, "an entry has one home, so a write takes the name of one space, not all"),
            (request.txn.is_some(), "a write to another space cannot join a transaction"),
            (is_system(write.entry.type_name()), "types under sys never cross a link"),
            (write.imported.is_some(), "an imported entry is restored in this space; leave out scope"),
            (
                !request.action.steps()[0].needs().is_empty(),
                "needs are entries of this space; leave out needs or scope",
            ),
        ];
        return obstacles
            .into_iter()
            .find(|(holds, _)| *holds)
            .map_or(Ok(()), |(_, why)| Err(invalid!("scope: {why}")));
    }
    let fetch = request.action.fetch();
    if fetch.is_some_and(|fetch| fetch.reader.is_some()) {
        return Err(refuse!(Invalid, "a reader follows one space; leave out scope, or read from a mirror"));
    }
    if fetch.is_some_and(|fetch| fetch.verb != Verb::Read && fetch.template.narrowing.id.is_some()) {
        return Err(refuse!(Invalid, "an entry gets a new id as it moves; with a scope, name it by its key or data"));
    }
    if request.txn.is_some() && request.op != Op::Take {
        return Err(refuse!(Invalid, "in a transaction only take may have a scope; take the entry and write it back"));
    }
    Ok(())
}

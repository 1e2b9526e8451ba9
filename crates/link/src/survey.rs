//! Carries another layer's question to linked spaces, and has that layer answer it there.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::StreamExt;
use tupled_hub::{Heard, Inquiry, Outsider, Survey};
use tupled_model::access::{Access, Right};
use tupled_model::error::{Code, Error, Exceeded, refuse};
use tupled_model::request::Scope;

use crate::error::Result;
use crate::gather::Round;
use crate::map::Route;
use crate::metadata::SiteId;
use crate::parts::{Part, Parts};
use crate::permit::{Bounds, Need};
use crate::site::Site;
use crate::state::State;
use crate::wire::{Answer, Foreign, LARGEST_BODY, Query, Question};

const MOST_PATIENCE: Duration = Duration::from_secs(60);
const LARGEST_ANSWER: usize = 32 << 20;

impl State {
    /// The parts are the same whoever asks, since a layer asks the same ones again with less access.
    fn parts_seen_by(&self, scope: &Scope, access: &Access) -> Parts {
        let (mut parts, own) = (self.parts_in(scope, Need::Read, "*"), Bounds::of(access));
        parts.retain(|part, route| !self.map.bounds(route).within(&part.bounds).within(&own).is_empty());
        parts
    }
}

impl Site {
    pub fn outsiders(&self, access: &Access) -> Vec<Outsider> {
        let state = self.state.lock();
        let parts = state.parts_seen_by(&Scope::All, access);
        let is_private = |route: &Route| state.map.permits(route).iter().any(|permit| !permit.transit);
        // What comes over a link without `transit` is for this site alone.
        let has_secrets = parts.values().any(is_private);
        let outsider = |(part, route): (Part, Route)| {
            let (mut bounds, mut sees_beyond) = (Bounds::default(), true);
            for permit in state.map.permits(&route) {
                bounds.narrow(&permit.bounds);
                bounds.types = if permit.show { bounds.types.take() } else { Some(Vec::new()) };
                sees_beyond &= permit.transit && permit.show;
            }
            (has_secrets || !sees_beyond || bounds.types.is_some() || bounds.graphs.is_some()).then(|| {
                bounds.narrow(&Bounds::of(access));
                let access = bounds.access(access.name.clone(), Right::Read).into();
                Outsider { id: part.id(), access, sees_beyond, is_private: is_private(&route) }
            })
        };
        parts.into_iter().filter_map(outsider).collect()
    }

    pub async fn survey(&self, scope: &Scope, access: &Access, inquiry: Inquiry) -> Result<Survey> {
        let Inquiry { topic, body, patience, most_bytes, only } = inquiry;
        if body.len() > LARGEST_BODY {
            return Err(Error::limit(Exceeded::Size, "the question is too large to cross a link"));
        }
        let (mut parts, mut unreachable) = {
            let (state, types) = (self.state.lock(), access.type_bounds());
            (
                state.parts_seen_by(scope, access),
                state.unreachable_in(scope, Need::Read, types.as_deref().unwrap_or("*")),
            )
        };
        parts.retain(|part, _| only.is_none_or(|id| id == part.id()));
        if access.is_relayed() {
            self.keep_within_reach_of(access.name.split('\x02').nth(1).and_then(SiteId::parse), &mut parts);
        }
        let (caller, bounds) = (access.name.clone(), Bounds::of(access));
        let query = Query { words: vec![topic], caller, bounds, except: Vec::new(), perishable: false };
        let question = Question::Inquire(query, Foreign { body: body.into(), patience, most_bytes });
        let answers = self.ask_all(parts, &question, Round::whole(patience.min(MOST_PATIENCE)));
        let (answers, mut heard): (Vec<_>, _) = (answers.collect().await, Vec::new());
        let state = self.state.lock();
        for (part, answer) in answers {
            let (id, space, name) = (part.id(), part.site.0, state.name_of(part.site));
            match answer {
                Ok(Answer::Nothing) => {}
                Ok(Answer::Bytes(bytes)) if bytes.len() <= most_bytes => {
                    heard.push(Heard { id, space, name, answer: Ok(bytes.into_vec()) })
                }
                Err(error) if !matches!(error.code, Code::TryAgain | Code::InDoubt) => {
                    heard.push(Heard { id, space, name, answer: Err(error) })
                }
                _ => _ = unreachable.insert(name),
            }
        }
        heard.sort_unstable_by_key(|heard| heard.id);
        Ok(Survey { here: *scope == Scope::All, heard, unreachable: Vec::from_iter(unreachable) })
    }

    /// What is asked on another site's behalf may not join what a link without `transit` keeps apart.
    fn keep_within_reach_of(&self, asker: Option<SiteId>, parts: &mut Parts) {
        let state = self.state.lock();
        let closed = state.map.live_edges(self.id()).filter(|(_, edge)| !edge.permit.transit);
        let closed: BTreeSet<_> = closed.map(|(_, edge)| edge.peer).collect();
        let is_free = asker.is_some_and(|asker| !closed.contains(&asker));
        parts.retain(|Part { site, .. }, _| Some(*site) == asker || (is_free && !closed.contains(site)));
    }

    pub async fn answer_inquiry(&self, from: SiteId, query: &Query, foreign: Foreign) -> Result<Answer> {
        let (patience, most_bytes) = (foreign.patience.min(MOST_PATIENCE), foreign.most_bytes.min(LARGEST_ANSWER));
        let topic = query.words.first().cloned().unwrap_or_default();
        let inquiry = Inquiry { topic, body: foreign.body.into_vec(), patience, most_bytes, only: None };
        let answering = self.hub.answer(&self.space, &query.access(from, Right::Read), &inquiry);
        let answering = answering.ok_or_else(|| refuse!(TryAgain, "it cannot answer such questions"))?;
        let answer = tokio::time::timeout(patience, answering).await;
        let bytes = answer.map_err(|_| refuse!(TryAgain, "it did not answer in time"))??;
        if bytes.len() > most_bytes {
            return Err(Error::limit(Exceeded::Size, format!("its answer is over the limit of {most_bytes} bytes")));
        }
        Ok(Answer::Bytes(bytes.into()))
    }
}

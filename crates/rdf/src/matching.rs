//! Calls with `where`. A worker finds the graphs, and the engine is then asked for those, by id and version.

use arcstr::ArcStr;
use tokio::time::Instant;
use tupled_model::entry::State;
use tupled_model::error::{Code, Error};
use tupled_model::event::EventKind;
use tupled_model::request::{Action, Order, Origin, Request, Step};
use tupled_model::response::{Followed, Reply, Response};
use tupled_model::time::Span;
use tupled_model::token::Id;

use crate::graphs::Graphs;
use crate::linked::Sources;
use crate::message::Task;
use crate::pool::Done;
use crate::refusals::too_much;
use crate::viewer::Viewer;
use crate::waiting::{Parking, Wait};

/// How many matches to try first when the first in line will do. The rest of the template may rule them all out.
const FIRST_FEW: usize = 32;

struct Search<'a> {
    graphs: &'a Graphs,
    condition: ArcStr,
    viewer: &'a Viewer,
}

impl Graphs {
    pub async fn matching(&self, mut request: Request, condition: ArcStr, viewer: &Viewer) -> Reply {
        let most = viewer.hub.limits().pattern;
        if condition.len() > most {
            return Err(too_much(format!("where is over the limit of {most} bytes; raise the server's --max-pattern")));
        }
        let search = Search { graphs: self, condition, viewer };
        match &request.action {
            Action::Follow(_) => search.follow(request).await,
            Action::Step(Step::Fetch(fetch)) => {
                let ready_only = fetch.reader.is_none();
                let first_will_do = ready_only && fetch.limit.is_none() && fetch.order == Order::Oldest;
                if !ready_only {
                    // The engine binds the reader's name to it, so it must first be known to parse.
                    search.test(Vec::new()).await?;
                    if let Some(narrowing) = request.narrowing_mut() {
                        narrowing.condition = Some(search.condition.clone());
                    }
                }
                search.fetch(request, ready_only, if first_will_do { FIRST_FEW } else { usize::MAX }).await
            }
            _ => {
                request.narrow(search.find(false, usize::MAX).await?.0);
                viewer.submit(request).await
            }
        }
    }
}

impl Search<'_> {
    async fn find(&self, ready_only: bool, most: usize) -> Result<(Vec<(Id, u64)>, Done, Sources), Error> {
        let done = self.graphs.run(Task::Find { ready_only, most }, vec![self.condition.clone()], self.viewer);
        let (mut done, sources) = done.await.map_err(|error| error.within("where"))?;
        // A silent space may hold the very thing that is not to exist.
        if done.answer.rests_on_absence && !sources.unreachable.is_empty() {
            done.answer.found.clear();
        }
        let found = done.answer.found.drain(..).map(|(id, version)| (Id(id), version)).collect();
        Ok((found, done, sources))
    }

    async fn fetch(&self, request: Request, ready_only: bool, most: usize) -> Reply {
        let (mut pending, mut wait) = match self.graphs.park(request, self.viewer).await? {
            Parking::Answered(reply) => return Ok(reply),
            Parking::Parked(pending, wait) => (pending, wait),
        };
        let offered = tokio::select! {
            biased;
            reply = &mut pending => return reply,
            offered = self.offer_until_served(ready_only, most, &mut wait) => offered,
        };
        // A link may have served it meanwhile, and that reply must not give way to the search's error.
        match (wait.give_up(pending, self.viewer).await, offered) {
            (Ok(None), Err(error)) => Err(error),
            (reply, _) => reply,
        }
    }

    /// Returns once the engine has answered, or the time is up.
    async fn offer_until_served(&self, ready_only: bool, mut most: usize, wait: &mut Wait) -> Result<(), Error> {
        let started = Instant::now();
        loop {
            let (found, Done { answer, mut seen, .. }, sources) = self.find(ready_only, most).await?;
            let cut_short = found.len() == most;
            let ((outdated, waiting), _) = self.viewer.hub.with_space(&self.viewer.space, |space, now| {
                // A graph on its way to another space has no event to say so, and would never be found otherwise.
                let stands = |(id, version): &(Id, u64)| {
                    space.get(*id).is_some_and(|entry| {
                        entry.status().version == *version
                            && (!ready_only || matches!(entry.state(), State::Ready | State::Moving))
                    })
                };
                let outdated = !found.iter().all(stands);
                // A transaction may have taken a match since the search.
                seen.has_hidden |= space.hidden().next().is_some();
                (outdated, space.offer(now, wait.caller, found))
            })?;
            // If a match has gone meanwhile another may have come, so there may never have been a moment with none.
            if waiting && cut_short && !outdated {
                most = most.saturating_mul(16);
            } else if waiting && outdated && wait.is_over() && started.elapsed() > self.graphs.timeout() {
                return Err(Error::new(Code::TryAgain, "the graphs that satisfy where kept changing; try again"));
            } else if !waiting {
                return Ok(());
            } else if !outdated {
                self.viewer.unmatched.report(Some(wait.caller));
                if !wait.next_chance(&seen, answer.rests_on_time, &sources).await {
                    return Ok(());
                }
            }
        }
    }

    /// An event may be of a graph that has since changed or gone, so each is tried as it was.
    async fn follow(&self, mut request: Request) -> Reply {
        let deadline = request.wait.to_duration().and_then(|wait| Instant::now().checked_add(wait));
        self.test(Vec::new()).await?;
        loop {
            let mut reply = self.viewer.submit(request.clone()).await?;
            let (Some(Response::Events(page)), Action::Follow(follow)) = (&mut reply, &mut request.action) else {
                return Ok(reply);
            };
            if page.events.is_empty() || self.filter(&mut page.events).await? {
                return Ok(reply);
            }
            follow.from = Origin::At(page.cursor);
            if let Some(deadline) = deadline {
                request.wait = Span::from(deadline.saturating_duration_since(Instant::now()));
            }
        }
    }

    /// Says whether any are left.
    async fn filter(&self, events: &mut Vec<Followed>) -> Result<bool, Error> {
        let rdf = |event: &Followed| Some(event.entry.as_ref()?.labels().graph.as_ref()?.rdf.clone());
        let mut verdicts = self.test(events.iter().filter_map(rdf).collect()).await?.into_iter();
        events.retain_mut(|event| {
            let is_graph = rdf(event).is_some();
            if (is_graph && verdicts.next() == Some(true)) || event.entry.is_none() || !event.matches {
                return true;
            }
            // What it was before is not known here, so it may have been updated out of the template.
            event.matches = false;
            is_graph && event.kind == Some(EventKind::Updated)
        });
        Ok(!events.is_empty())
    }

    async fn test(&self, mut texts: Vec<ArcStr>) -> Result<Vec<bool>, Error> {
        texts.insert(0, self.condition.clone());
        let done = self.graphs.run(Task::Test, texts, self.viewer).await;
        Ok(done.map_err(|error| error.within("where"))?.0.answer.verdicts)
    }
}

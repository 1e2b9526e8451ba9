//! Calls with `where`. A worker finds the graphs, and the engine is then asked for those, by id and version.

use arcstr::ArcStr;
use tokio::time::Instant;
use tupled_hub::Reply;
use tupled_model::call::Call;
use tupled_model::entry::State;
use tupled_model::error::{Code, Error};
use tupled_model::json::{Json, Object};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::time::Span;
use tupled_model::token::Id;

use crate::feed::Seen;
use crate::graphs::Graphs;
use crate::message::Task;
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
    pub async fn matching(&self, call: &Call<'_>, condition: &str, viewer: &Viewer) -> Reply {
        let (mut request, most) = (viewer.parse(call)?, viewer.hub.limits().pattern);
        if condition.len() > most {
            return Err(too_much(format!("where is over the limit of {most} bytes; raise the server's --max-pattern")));
        }
        let search = Search { graphs: self, condition: condition.into(), viewer };
        match call.op {
            Op::Follow => search.follow(call).await,
            Op::Read | Op::Take | Op::Claim => match self.park(request, viewer).await? {
                Parking::Answered(reply) => Ok(reply),
                Parking::Parked(mut pending, mut wait) => {
                    let offered = tokio::select! {
                        biased;
                        reply = &mut pending => return reply,
                        offered = search.offer_until_served(call, &mut wait) => offered,
                    };
                    // A link may have served it meanwhile, and that reply must not give way to the search's error.
                    match (wait.give_up(pending, viewer).await, offered) {
                        (Ok(None), Err(error)) => Err(error),
                        (reply, _) => reply,
                    }
                }
            },
            _ => {
                request.narrow(search.find(false, usize::MAX).await?.0);
                viewer.submit(request).await
            }
        }
    }
}

impl Search<'_> {
    async fn find(&self, ready_only: bool, most: usize) -> Result<(Vec<(Id, u64)>, Seen), Error> {
        let done =
            self.graphs.indexes.run(Task::Find { ready_only, most }, vec![self.condition.clone()], Some(self.viewer));
        let done = done.await.map_err(|error| error.within("where"))?;
        Ok((done.answer.found.into_iter().map(|(id, version)| (Id(id), version)).collect(), done.seen))
    }

    /// Returns once the engine has answered, or the time is up.
    async fn offer_until_served(&self, call: &Call<'_>, wait: &mut Wait) -> Result<(), Error> {
        let needs_all =
            [Param::Limit, Param::Min, Param::Order, Param::Reader].iter().any(|param| call.get(*param).is_some());
        let ready_only = call.get(Param::Reader).is_none();
        let (mut most, started) = (if needs_all { usize::MAX } else { FIRST_FEW }, Instant::now());
        loop {
            let (found, mut seen) = self.find(ready_only, most).await?;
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
            } else if waiting && outdated && wait.is_over() && started.elapsed() > self.graphs.timeout {
                return Err(Error::new(Code::TryAgain, "the graphs that satisfy where kept changing; try again"));
            } else if !waiting {
                return Ok(());
            } else if !outdated {
                self.viewer.unmatched.report(Some(wait.caller));
                if !wait.next_chance(&seen).await {
                    return Ok(());
                }
            }
        }
    }

    /// An event may be of a graph that has since changed or gone, so each is tried as it was.
    async fn follow(&self, call: &Call<'_>) -> Reply {
        let wait = call.get(Param::Wait).and_then(|wait| wait.parse::<Span>().ok()).unwrap_or_default();
        let deadline = wait.to_duration().and_then(|wait| Instant::now().checked_add(wait));
        self.test(Vec::new()).await?;
        let mut call = call.clone();
        loop {
            let Some(page) = self.viewer.submit(self.viewer.parse(&call)?).await? else { return Ok(None) };
            let page = String::from_utf8_lossy(&page);
            let page = Json::new(&page);
            let events: Vec<_> = page.field("events").into_iter().flat_map(Json::elements).collect();
            let (kept, cursor) = (self.filter(&events).await?, page.field("cursor").and_then(Json::string));
            let cursor = cursor.unwrap_or_default().into_owned();
            if !kept.is_empty() || events.is_empty() {
                let mut out = Vec::new();
                Object::new(&mut out)
                    .array("events", kept, |event, out| out.extend(event.bytes()))
                    .string("cursor", &cursor);
                return Ok(Some(out));
            }
            call.set(Param::After, cursor);
            if let Some(deadline) = deadline {
                call.set(Param::Wait, format!("{}ms", deadline.saturating_duration_since(Instant::now()).as_millis()));
            }
        }
    }

    async fn filter(&self, events: &[Json<'_>]) -> Result<Vec<String>, Error> {
        let rdf = |event: &Json<'_>| event.field("entry")?.field("rdf")?.string().map(|text| ArcStr::from(&*text));
        let graphs: Vec<_> = events.iter().map(rdf).collect();
        let mut verdicts = self.test(graphs.iter().flatten().cloned().collect()).await?.into_iter();
        let kept = events.iter().zip(&graphs).filter_map(|(event, graph)| {
            let (text, satisfied) = (event.text(), graph.is_some() && verdicts.next() == Some(true));
            if satisfied || event.field("entry").is_none() || event.field("matches").is_some() {
                return Some(text.to_owned());
            }
            // What it was before is not known here, so it may have been updated out of the template.
            let updated = graph.is_some() && event.field("event")?.string()? == "updated";
            updated.then(|| format!(r#"{},"matches":false}}"#, &text[..text.len() - 1]))
        });
        Ok(kept.collect())
    }

    async fn test(&self, mut texts: Vec<ArcStr>) -> Result<Vec<bool>, Error> {
        texts.insert(0, self.condition.clone());
        let done = self.graphs.indexes.run(Task::Test, texts, Some(self.viewer)).await;
        Ok(done.map_err(|error| error.within("where"))?.answer.verdicts)
    }
}

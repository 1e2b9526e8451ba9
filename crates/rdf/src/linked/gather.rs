//! Runs a task until it has all that it needs of the linked spaces.

use std::time::{Duration, Instant};

use arcstr::ArcStr;
use tupled_model::access::Access;
use tupled_model::error::Error;
use tupled_model::request::Scope;

use super::question::Question;
use super::sources::{Said, Sources};
use crate::graphs::Graphs;
use crate::message::{Answer, Asked, Task};
use crate::pool::{Brought, Done};
use crate::refusals::malformed;
use crate::syntax::require_size;
use crate::viewer::Viewer;
use crate::vocabularies::digest;

/// A search that asks this space gives up on it after 5 s.
const PATIENCE_OF_WHERE: Duration = Duration::from_secs(4);

/// How often everything is asked again because a graph has moved meanwhile.
const MOST_REPEATS: usize = 3;

struct Round {
    wanted: ArcStr,
    /// Each with the id of its space, unless it is this one.
    excerpts: Vec<(Option<u64>, ArcStr)>,
}

struct Gathering<'a> {
    graphs: &'a Graphs,
    viewer: Viewer,
    sources: Sources,
    /// Every space's, if there is mediation.
    vocabulary: Option<ArcStr>,
    /// The same for this space's worker. It is empty if the others add nothing, so that local queries' work is reused.
    own_vocabulary: ArcStr,
    rounds: Vec<Round>,
    /// When the questions began to be asked, or asked again, and whether a graph has left some space since.
    since: Instant,
    unsettled: bool,
}

impl Graphs {
    /// Runs a task on the graphs in the viewer's scope. What it saw of this space may not be durable yet.
    pub async fn run(&self, task: Task, texts: Vec<ArcStr>, viewer: &Viewer) -> Result<(Done, Sources), Error> {
        let patience = match (&viewer.scope, task.clone()) {
            (Scope::Here, _) => {
                return Ok((self.indexes.run(task, texts, Some(viewer)).await?, Sources::new(viewer, Duration::ZERO)));
            }
            (Scope::Named(_), Task::Query(asked)) => return self.run_there(asked, texts, viewer).await,
            (_, Task::Query(_)) => self.timeout() / 2,
            _ => PATIENCE_OF_WHERE,
        };
        let mediation = Some(viewer.mediation.unwrap_or_else(|| self.changes.is_mediated(&viewer.space)));
        let mut gathering = Gathering {
            graphs: self,
            viewer: Viewer { mediation, ..viewer.clone() },
            sources: Sources::new(viewer, patience),
            vocabulary: None,
            own_vocabulary: ArcStr::new(),
            rounds: Vec::new(),
            since: Instant::now(),
            unsettled: false,
        };
        Ok((gathering.run(task, texts).await?, gathering.sources))
    }

    /// A query of one space needs nothing of any other, so it is sent whole.
    async fn run_there(&self, asked: Asked, texts: Vec<ArcStr>, viewer: &Viewer) -> Result<(Done, Sources), Error> {
        let mut sources = Sources::new(viewer, self.timeout());
        let question = Question::Query { asked: asked.clone(), mediation: viewer.mediation };
        let said = sources.ask(&question, &Vec::from_iter(texts.iter().map(ArcStr::as_str))).await?.pop();
        if let Some(Said { report, texts, .. }) = said {
            let answer = Answer { is_rdf: report.is_rdf, solved: report.solved, ..Answer::default() };
            let texts = vec![texts.first().ok_or_else(malformed)?.to_string()];
            return Ok((Done { answer, texts, seen: Default::default() }, sources));
        }
        // No graph is a system entry, so this sees none.
        let blind =
            Viewer { access: Access { types: vec!["sys".into()], ..Access::default() }.into(), ..viewer.clone() };
        let viewer = if sources.here { viewer } else { &blind };
        Ok((self.indexes.run(Task::Query(asked), texts, Some(viewer)).await?, sources))
    }
}

impl Round {
    fn add(&mut self, space: Option<u64>, text: ArcStr) {
        let excerpt = (space, text);
        if !self.excerpts.contains(&excerpt) {
            self.excerpts.push(excerpt);
        }
    }
}

impl Gathering<'_> {
    async fn run(&mut self, task: Task, texts: Vec<ArcStr>) -> Result<Done, Error> {
        if self.viewer.mediation == Some(true) {
            self.pool_vocabularies().await?;
        }
        let (mut started, mut repeats) = (Instant::now(), 0);
        loop {
            let done = self.graphs.indexes.run_with(task.clone(), texts.clone(), Some(&self.viewer), self.brought()?);
            let (mut done, lost) = (done.await?, self.sources.unreachable.len());
            self.note_departure(done.seen.departure(self.viewer.hub.now()));
            let is_late = started.elapsed() > self.graphs.timeout();
            if done.answer.wants_more {
                if is_late && !self.rounds.is_empty() {
                    return Err(self.graphs.indexes.timed_out());
                }
                let sequels = self.begin_rounds(done.texts.drain(..).map(ArcStr::from).collect()).await?;
                if !sequels.is_empty() {
                    self.begin_rounds(sequels).await?;
                }
            } else if self.unsettled && repeats < MOST_REPEATS && !is_late && (1..=self.spare()).contains(&self.bytes())
            {
                repeats += 1;
                self.repeat().await?;
            } else {
                if matches!(task, Task::Query(_)) && !self.sources.were_asked() {
                    self.sources.ask(&Question::Presence, &[]).await?;
                }
                return Ok(done);
            }
            // The wait for a silent space is not the query's fault.
            if self.sources.unreachable.len() > lost {
                started = Instant::now();
            }
        }
    }

    /// A graph's new home may have answered before it came, and its old one after it left. What is found is added to
    /// what was found before, so a graph is missed only if it slips through every time.
    async fn repeat(&mut self) -> Result<(), Error> {
        (self.since, self.unsettled) = (Instant::now(), false);
        // This space's graphs may leave too, before the task's next run.
        let brought = Brought { vocabulary: self.own_vocabulary.clone(), rounds: None };
        let wanted = self.rounds.iter().map(|round| round.wanted.clone()).collect();
        let own = self.graphs.indexes.run_with(Task::Excerpt, wanted, Some(&self.viewer), brought).await;
        let own = own.map(|own| own.texts).unwrap_or_default();
        if self.bytes() + own.iter().map(String::len).sum::<usize>() <= self.spare() {
            self.rounds.iter_mut().zip(own).for_each(|(round, text)| round.add(None, text.into()));
        }
        self.fetch(0).await.map(drop)
    }

    /// The most bytes with which a repeat does not risk the limit on them all.
    fn spare(&self) -> usize {
        self.viewer.hub.limits().request / 4
    }

    fn bytes(&self) -> usize {
        let excerpts = self.rounds.iter().flat_map(|round| &round.excerpts).map(|(_, text)| text);
        excerpts.chain(self.rounds.iter().map(|round| &round.wanted)).map(|text| text.len()).sum()
    }

    /// A space that has fallen silent is left out altogether.
    fn brought(&self) -> Result<Brought, Error> {
        require_size("what it needs of the linked spaces", self.bytes(), self.viewer.hub.limits().request)?;
        let texts = |round: &Round| {
            let excerpts = round.excerpts.iter().filter(|(space, _)| space.is_none_or(|id| self.sources.include(id)));
            std::iter::once(&round.wanted).chain(excerpts.map(|(_, text)| text)).cloned().collect()
        };
        let rounds = (!self.sources.are_none()).then(|| self.rounds.iter().map(texts).collect());
        Ok(Brought { vocabulary: self.own_vocabulary.clone(), rounds })
    }

    fn note_departure(&mut self, milliseconds_ago: Option<u64>) {
        self.unsettled |= milliseconds_ago.is_some_and(|ago| u128::from(ago) <= self.since.elapsed().as_millis() + 1);
    }

    async fn pool_vocabularies(&mut self) -> Result<(), Error> {
        let known = self.graphs.vocabularies.all();
        let question = Question::Vocabulary { known: known.iter().map(|(digest, _)| *digest).collect() };
        let own = self.graphs.indexes.run(Task::Vocabulary { mappings: true }, Vec::new(), Some(&self.viewer));
        let (own, others) = tokio::try_join!(own, self.sources.ask(&question, &[]))?;
        let mut parts = Vec::new();
        for Said { report, mut texts, .. } in others {
            let sent = texts.pop().filter(|text| digest(text) == report.digest);
            let kept = || known.iter().find(|(digest, _)| *digest == report.digest).map(|(_, text)| text.clone());
            let text = sent.or_else(kept).ok_or_else(malformed)?;
            self.graphs.vocabularies.keep(report.digest, text.clone());
            parts.push(text);
        }
        let adds_nothing = parts.iter().all(ArcStr::is_empty);
        // In one order, so that whoever asks, a space derives its triples once.
        let mut parts: Vec<&str> =
            parts.iter().map(ArcStr::as_str).chain(own.texts.iter().map(String::as_str)).collect();
        parts.sort_unstable();
        parts.dedup();
        let bytes = parts.iter().map(|part| part.len()).sum();
        require_size("the vocabulary of the linked spaces", bytes, self.viewer.hub.limits().request)?;
        let whole = self.vocabulary.insert(parts.concat().into());
        self.own_vocabulary = if adds_nothing { ArcStr::new() } else { whole.clone() };
        Ok(())
    }

    /// Gives the wants that the spaces say will follow.
    async fn begin_rounds(&mut self, wanted: Vec<ArcStr>) -> Result<Vec<ArcStr>, Error> {
        let first = self.rounds.len();
        self.rounds.extend(wanted.into_iter().map(|wanted| Round { wanted, excerpts: Vec::new() }));
        self.fetch(first).await
    }

    /// Asks for the rounds from this one on, in one question.
    async fn fetch(&mut self, first: usize) -> Result<Vec<ArcStr>, Error> {
        let question = Question::Excerpt { vocabulary: self.vocabulary.as_deref().map(digest) };
        let mut texts: Vec<&str> =
            [""].into_iter().chain(self.rounds[first..].iter().map(|round| &*round.wanted)).collect();
        let mut said = self.sources.ask(&question, &texts).await?;
        if said.iter().any(|said| said.report.lacks_vocabulary) {
            texts[0] = self.vocabulary.as_deref().unwrap_or_default();
            said = self.sources.ask(&question, &texts).await?;
        }
        let mut sequels = Vec::new();
        for Said { space, report, texts } in said {
            self.note_departure(report.departure);
            let mut texts = texts.into_iter();
            for round in &mut self.rounds[first..] {
                round.add(Some(space), texts.next().ok_or_else(malformed)?);
            }
            sequels.extend(texts.next());
        }
        Ok(sequels)
    }
}

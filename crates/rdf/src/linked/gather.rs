//! Runs a task until it has all that it needs of the linked spaces.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use arcstr::ArcStr;
use tupled_hub::Outsider;
use tupled_model::access::Access;
use tupled_model::error::Error;
use tupled_model::request::Scope;

use super::pooling::Pooled;
use super::question::Question;
use super::sources::{Said, Sources};
use crate::graphs::Graphs;
use crate::message::{self, Answer, Asked, Task};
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

/// What one question wants of a space.
struct Letter {
    vocabulary: Option<ArcStr>,
    wanted: Vec<ArcStr>,
}

struct Gathering<'a> {
    graphs: &'a Graphs,
    task: Task,
    texts: Vec<ArcStr>,
    viewer: Viewer,
    sources: Sources,
    /// Every space's, if there is mediation.
    vocabulary: Option<ArcStr>,
    /// The same for this space's worker. It is empty if the others add nothing, so that local queries' work is reused.
    own_vocabulary: ArcStr,
    /// The parts of it that outsiders may see.
    partial_vocabularies: Vec<(Outsider, ArcStr)>,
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
        self.gather(task, texts, viewer, Sources::new(viewer, patience)).await
    }

    /// The viewer is for this space's graphs, and the sources have their own.
    async fn gather(
        &self,
        task: Task,
        texts: Vec<ArcStr>,
        viewer: &Viewer,
        sources: Sources,
    ) -> Result<(Done, Sources), Error> {
        let mediation = Some(viewer.mediation.unwrap_or_else(|| self.changes.is_mediated(&viewer.space)));
        let mut gathering = Gathering {
            graphs: self,
            task,
            texts,
            viewer: Viewer { mediation, ..viewer.clone() },
            sources,
            vocabulary: None,
            own_vocabulary: ArcStr::new(),
            partial_vocabularies: Vec::new(),
            rounds: Vec::new(),
            since: Instant::now(),
            unsettled: false,
        };
        Ok((gathering.run().await?, gathering.sources))
    }

    /// A query of one space needs nothing of any other, so it is sent whole, if one route shows all of that space.
    async fn run_there(&self, asked: Asked, texts: Vec<ArcStr>, viewer: &Viewer) -> Result<(Done, Sources), Error> {
        let mut sources = Sources::new(viewer, self.timeout());
        let question = Question::Query { asked: asked.clone(), mediation: viewer.mediation };
        let said = sources.ask(&question, &Vec::from_iter(texts.iter().map(ArcStr::as_str))).await?;
        if let [Said { report, texts, .. }] = &said[..] {
            let answer = Answer { is_rdf: report.is_rdf, solved: report.solved, ..Answer::default() };
            let texts = vec![texts.first().ok_or_else(malformed)?.to_string()];
            return Ok((Done { answer, texts, seen: Default::default() }, sources));
        }
        // No graph is a system entry, so this sees none.
        let blind =
            Viewer { access: Access { types: vec!["sys".into()], ..Access::default() }.into(), ..viewer.clone() };
        if said.len() > 1 {
            return self.gather(Task::Query(asked), texts, &blind, Sources::new(viewer, self.timeout() / 2)).await;
        }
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

impl Letter {
    /// Unless it is to be `spelled`, the vocabulary goes by its digest.
    fn body(&self, spelled: bool) -> Vec<u8> {
        let vocabulary = self.vocabulary.as_deref();
        let texts = [vocabulary.filter(|_| spelled).unwrap_or_default()].into_iter();
        let texts = Vec::from_iter(texts.chain(self.wanted.iter().map(ArcStr::as_str)));
        message::encode(&Question::Excerpt { vocabulary: vocabulary.map(digest) }, &texts)
    }
}

impl Gathering<'_> {
    async fn run(&mut self) -> Result<Done, Error> {
        if self.viewer.mediation == Some(true) {
            let Pooled { text, is_own } =
                self.graphs.pool_vocabularies(&self.viewer, true, Some(&mut self.sources)).await?;
            self.own_vocabulary = if is_own { ArcStr::new() } else { text.clone() };
            self.vocabulary = Some(text);
        }
        let (mut started, mut repeats) = (Instant::now(), 0);
        loop {
            let (task, texts) = (self.task.clone(), self.texts.clone());
            let done = self.graphs.indexes.run_with(task, texts, Some(&self.viewer), self.brought()?);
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
                if matches!(self.task, Task::Query(_)) && !self.sources.were_asked() {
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

    /// Gives the wants that the spaces say will follow.
    async fn begin_rounds(&mut self, wanted: Vec<ArcStr>) -> Result<Vec<ArcStr>, Error> {
        let first = self.rounds.len();
        self.rounds.extend(wanted.into_iter().map(|wanted| Round { wanted, excerpts: Vec::new() }));
        self.fetch(first).await
    }

    /// What may be asked of each space that may not see all of this one.
    async fn letters_to_outsiders(&mut self, wanted: &[ArcStr]) -> Result<BTreeMap<u64, Letter>, Error> {
        if !self.sources.were_asked() && !self.sources.outsiders().is_empty() {
            self.sources.ask(&Question::Presence, &[]).await?;
        }
        let mut letters = BTreeMap::new();
        for outsider in self.sources.outsiders() {
            if self.sources.include(outsider.id) {
                let vocabulary = self.vocabulary_for(&outsider).await?;
                letters.insert(outsider.id, Letter { vocabulary, wanted: self.redact(wanted, &outsider).await? });
            }
        }
        Ok(letters)
    }

    async fn vocabulary_for(&mut self, outsider: &Outsider) -> Result<Option<ArcStr>, Error> {
        let is_alike = |other: &Outsider| other.access == outsider.access && other.sees_beyond == outsider.sees_beyond;
        let known = self.partial_vocabularies.iter().find(|(other, _)| is_alike(other)).map(|(_, text)| text.clone());
        if known.is_some() || self.vocabulary.is_none() {
            return Ok(known);
        }
        let text = self.graphs.vocabulary_for(outsider, &self.viewer, &self.sources).await?;
        self.partial_vocabularies.push((outsider.clone(), text.clone()));
        Ok(Some(text))
    }

    async fn redact(&self, wanted: &[ArcStr], outsider: &Outsider) -> Result<Vec<ArcStr>, Error> {
        let query = if let Task::Query(asked) = &self.task { Some(asked.request.clone()) } else { None };
        let mut texts = Vec::from_iter(self.texts.iter().take(1).chain(wanted).cloned());
        for round in &self.rounds {
            let sent = round.excerpts.iter().filter(|(space, _)| *space == Some(outsider.id));
            texts.extend(sent.map(|(_, text)| text.clone()));
        }
        let viewer = Viewer { access: outsider.access.clone(), mediation: Some(false), ..self.viewer.clone() };
        let done = self.graphs.indexes.run(Task::Redact { query, wanted: wanted.len() }, texts, Some(&viewer)).await?;
        Ok(done.texts.into_iter().map(ArcStr::from).collect())
    }

    async fn send(
        &mut self,
        common: &Letter,
        apart: &BTreeMap<u64, Letter>,
        spelled: bool,
    ) -> Result<Vec<Said>, Error> {
        let apart = BTreeMap::from_iter(apart.iter().map(|(space, letter)| (*space, letter.body(spelled))));
        self.sources.ask_each(common.body(spelled), &apart).await
    }

    /// Asks for the rounds from this one on, in one question.
    async fn fetch(&mut self, first: usize) -> Result<Vec<ArcStr>, Error> {
        let wanted = Vec::from_iter(self.rounds[first..].iter().map(|round| round.wanted.clone()));
        let apart = self.letters_to_outsiders(&wanted).await?;
        let common = Letter { vocabulary: self.vocabulary.clone(), wanted };
        let mut said = self.send(&common, &apart, false).await?;
        if said.iter().any(|said| said.report.lacks_vocabulary) {
            said = self.send(&common, &apart, true).await?;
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

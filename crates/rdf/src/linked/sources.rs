//! The linked spaces that one task draws on: those that answered its first question, and every one since.

use std::collections::BTreeMap;
use std::time::Duration;

use arcstr::ArcStr;
use futures_util::future::{join_all, select_all};
use tupled_hub::{Inquiry, Outsider, Survey};
use tupled_model::error::Error;
use tupled_model::request::Scope;

use super::question::{self, Question, Report, TOPIC};
use crate::message;
use crate::position::Position;
use crate::viewer::Viewer;

/// The most that links allow.
const LONGEST: Duration = Duration::from_secs(60);
const LARGEST: usize = 32 << 20;

/// Nothing tells a wait of a space that has been linked or has come back, so it looks again this often.
const LOOK_FOR_NEW: Duration = Duration::from_secs(5);
const LOOK_FOR_LOST: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct Source {
    id: u64,
    name: String,
    scope: Scope,
    /// As of its first answer.
    position: Position,
}

pub struct Said {
    pub space: u64,
    pub report: Report,
    pub texts: Vec<ArcStr>,
}

#[derive(Clone)]
pub struct Sources {
    viewer: Viewer,
    patience: Duration,
    /// `None` until something has been asked.
    spaces: Option<Vec<Source>>,
    /// Whether the scope covers the asking space.
    pub here: bool,
    /// Sorted.
    pub unreachable: Vec<String>,
}

impl Sources {
    pub fn new(viewer: &Viewer, patience: Duration) -> Sources {
        let (viewer, patience) = (viewer.clone(), patience.min(LONGEST));
        Sources { viewer, patience, spaces: None, here: true, unreachable: Vec::new() }
    }

    /// The same spaces apart from the private ones, to be asked with other permissions.
    pub fn seen_by(&self, viewer: &Viewer) -> Sources {
        let (mut sources, outsiders) = (Sources { viewer: viewer.clone(), ..self.clone() }, self.outsiders());
        let is_private = |source: &Source| outsiders.iter().any(|other| other.id == source.id && other.is_private);
        if let Some(spaces) = &mut sources.spaces {
            spaces.retain(|source| !is_private(source));
        }
        sources
    }

    pub fn outsiders(&self) -> Vec<Outsider> {
        self.viewer.hub.outsiders(&self.viewer.space, &self.viewer.access)
    }

    pub fn were_asked(&self) -> bool {
        self.spaces.is_some()
    }

    pub fn are_none(&self) -> bool {
        self.spaces.as_ref().is_some_and(Vec::is_empty)
    }

    pub fn include(&self, id: u64) -> bool {
        self.spaces.iter().flatten().any(|source| source.id == id)
    }

    /// With no source, it asks all in the viewer's scope.
    async fn survey(&self, source: Option<&Source>, body: Vec<u8>, patience: Duration) -> Result<Survey, Error> {
        let Viewer { hub, space, access, scope, .. } = &self.viewer;
        let (most_bytes, only) = (hub.limits().request.min(LARGEST), source.map(|source| source.id));
        let inquiry = Inquiry { topic: TOPIC.into(), body, patience, most_bytes, only };
        hub.survey(space, source.map_or(scope, |source| &source.scope), access, inquiry).await
    }

    /// A space that does not answer is named, and is asked nothing more. One that refuses fails the task.
    pub async fn ask(&mut self, question: &Question, texts: &[&str]) -> Result<Vec<Said>, Error> {
        self.ask_each(message::encode(question, texts), &BTreeMap::new()).await
    }

    /// Those in `apart` get their own question in place of the common one. That cannot be the first that is asked.
    pub async fn ask_each(&mut self, body: Vec<u8>, apart: &BTreeMap<u64, Vec<u8>>) -> Result<Vec<Said>, Error> {
        let surveys = match &self.spaces {
            // To ask everywhere would be to wait for the silent ones again.
            Some(spaces) if !self.unreachable.is_empty() || spaces.is_empty() || !apart.is_empty() => {
                let body = |source: &Source| apart.get(&source.id).unwrap_or(&body).clone();
                join_all(spaces.iter().map(|source| self.survey(Some(source), body(source), self.patience))).await
            }
            _ => vec![Ok(self.survey(None, body, self.patience).await?)],
        };
        let (is_first, mut said) = (self.spaces.is_none(), Vec::new());
        let spaces = self.spaces.get_or_insert_default();
        for survey in surveys.into_iter().flatten() {
            self.here &= survey.here || !is_first;
            self.unreachable.extend(survey.unreachable);
            for heard in survey.heard {
                let within = |error: Error| error.within(format_args!("the linked space {}", heard.name));
                let frame = heard.answer.as_ref().map_err(|error| within(error.clone()))?;
                let (report, texts) = question::decode::<Report>(frame).map_err(within)?;
                if is_first {
                    let (name, scope, position) = (heard.name.clone(), heard.scope(), report.position);
                    spaces.push(Source { id: heard.id, name, scope, position });
                }
                said.push(Said { space: heard.id, report, texts: texts.into_iter().map(ArcStr::from).collect() });
            }
        }
        let lost = spaces.extract_if(.., |source| said.iter().all(|said| said.space != source.id));
        self.unreachable.extend(lost.map(|source| source.name));
        self.unreachable.sort_unstable();
        self.unreachable.dedup();
        said.retain(|said| self.include(said.space));
        Ok(said)
    }

    /// Returns when it is worth asking them again.
    pub async fn changed(&self) {
        let Some(spaces) = &self.spaces else { return std::future::pending().await };
        let patience = if self.unreachable.is_empty() { LOOK_FOR_NEW } else { LOOK_FOR_LOST };
        if spaces.is_empty() {
            return tokio::time::sleep(patience).await;
        }
        let body = |source: &Source| message::encode(&Question::Change(source.position), &[""; 0]);
        _ = select_all(spaces.iter().map(|source| Box::pin(self.survey(Some(source), body(source), patience)))).await;
    }
}

//! Makes one vocabulary of those of several spaces.

use arcstr::ArcStr;
use tupled_hub::Outsider;
use tupled_model::access::Access;
use tupled_model::error::Error;

use super::question::Question;
use super::sources::{Said, Sources};
use crate::graphs::Graphs;
use crate::message::Task;
use crate::refusals::malformed;
use crate::syntax::require_size;
use crate::viewer::Viewer;
use crate::vocabularies::digest;

pub struct Pooled {
    pub text: ArcStr,
    /// The other spaces have added nothing.
    pub is_own: bool,
}

/// A mapping has no type or IRI by which bounds could let it through.
pub fn lets_mappings_through(access: &Access) -> bool {
    access.types.is_empty() && access.graphs.is_empty()
}

impl Graphs {
    /// What the viewer may see of this space's vocabulary, and of the sources' if there are any.
    pub(super) async fn pool_vocabularies(
        &self,
        viewer: &Viewer,
        mappings: bool,
        sources: Option<&mut Sources>,
    ) -> Result<Pooled, Error> {
        let known = self.vocabularies.all();
        let question = Question::Vocabulary { known: known.iter().map(|(digest, _)| *digest).collect() };
        let own = self.indexes.run(Task::Vocabulary { mappings }, Vec::new(), Some(viewer));
        let others = async {
            match sources {
                Some(sources) => sources.ask(&question, &[]).await,
                None => Ok(Vec::new()),
            }
        };
        let ((own, others), mut parts) = (tokio::try_join!(own, others)?, Vec::new());
        for Said { report, mut texts, .. } in others {
            let sent = texts.pop().filter(|text| digest(text) == report.digest);
            let kept = || known.iter().find(|(digest, _)| *digest == report.digest).map(|(_, text)| text.clone());
            let text = sent.or_else(kept).ok_or_else(malformed)?;
            self.vocabularies.keep(report.digest, text.clone());
            parts.push(text);
        }
        let is_own = parts.iter().all(ArcStr::is_empty);
        // In one order, so that whoever asks, a space derives its triples once.
        let mut parts: Vec<&str> =
            parts.iter().map(ArcStr::as_str).chain(own.texts.iter().map(String::as_str)).collect();
        parts.sort_unstable();
        parts.dedup();
        let bytes = parts.iter().map(|part| part.len()).sum();
        require_size("the vocabulary of the linked spaces", bytes, viewer.hub.limits().request)?;
        Ok(Pooled { text: parts.concat().into(), is_own })
    }

    /// As much of it as the outsider may see.
    pub(super) async fn vocabulary_for(
        &self,
        outsider: &Outsider,
        viewer: &Viewer,
        sources: &Sources,
    ) -> Result<ArcStr, Error> {
        let viewer = Viewer { access: outsider.access.clone(), ..viewer.clone() };
        let mut sources = outsider.sees_beyond.then(|| sources.seen_by(&viewer));
        Ok(self.pool_vocabularies(&viewer, lets_mappings_through(&viewer.access), sources.as_mut()).await?.text)
    }
}

//! Answers the questions of linked spaces, from this space's graphs alone.

use std::time::Instant;

use arcstr::ArcStr;
use tupled_model::error::{Code, Error, Exceeded};

use super::pooling::lets_mappings_through;
use super::question::{self, Question, Report};
use crate::changes::{LOOK_AGAIN, has_changed};
use crate::graphs::Graphs;
use crate::message::{self, Task};
use crate::pool::{Brought, Done};
use crate::position::Position;
use crate::viewer::Viewer;
use crate::vocabularies::{Digest, digest};

type Answered = Result<(Report, Vec<String>), Error>;

impl Graphs {
    pub async fn answer_question(&self, body: &[u8], viewer: Viewer) -> Result<Vec<u8>, Error> {
        let (question, texts) = question::decode(body)?;
        let (mut texts, started) = (texts.into_iter().map(ArcStr::from), Instant::now());
        let text = texts.next().unwrap_or_default();
        let is_part = !matches!(question, Question::Query { .. });
        let answered = match question {
            Question::Presence => {
                viewer
                    .visit(|space, _| (Report { position: Position::end_of(space), ..Report::default() }, vec![]))
                    .await
            }
            Question::Vocabulary { known } => self.tell_vocabulary(&known, &viewer).await,
            Question::Excerpt { vocabulary } => self.tell_excerpts(texts.collect(), vocabulary, text, viewer).await,
            Question::Query { asked, mediation } => {
                let viewer = Viewer { mediation, ..viewer };
                report(self.indexes.run(Task::Query(asked), vec![text], Some(&viewer)).await?, &viewer).await
            }
            Question::Change(since) => self.await_change(since, &viewer).await,
        };
        // A space that is slow or busy counts as out of reach, and does not spoil the whole query.
        let is_slow = |error: &Error| error.exceeded == Some(Exceeded::Count) || started.elapsed() >= self.timeout();
        match answered {
            Ok((report, texts)) => Ok(message::encode(&report, &texts)),
            Err(error) if is_part && is_slow(&error) => Err(Error::new(Code::TryAgain, error.message)),
            Err(error) => Err(error),
        }
    }

    async fn tell_vocabulary(&self, known: &[Digest], viewer: &Viewer) -> Answered {
        let mappings = lets_mappings_through(&viewer.access);
        let done = self.indexes.run(Task::Vocabulary { mappings }, Vec::new(), Some(viewer)).await?;
        let (report, mut texts) = report(done, viewer).await?;
        let digest = digest(texts.first().map_or("", String::as_str));
        texts.retain(|_| !known.contains(&digest));
        Ok((Report { digest, ..report }, texts))
    }

    async fn tell_excerpts(
        &self,
        wanted: Vec<ArcStr>,
        named: Option<Digest>,
        sent: ArcStr,
        viewer: Viewer,
    ) -> Answered {
        let mut brought = Brought::default();
        if let Some(named) = named {
            let sent = Some(sent).filter(|text| digest(text) == named);
            let Some(vocabulary) = sent.or_else(|| self.vocabularies.get(named)) else {
                return Ok((Report { lacks_vocabulary: true, ..Report::default() }, Vec::new()));
            };
            self.vocabularies.keep(named, vocabulary.clone());
            brought.vocabulary = vocabulary;
        }
        let viewer = Viewer { mediation: Some(named.is_some()), ..viewer };
        report(self.indexes.run_with(Task::Excerpt, wanted, Some(&viewer), brought).await?, &viewer).await
    }

    async fn await_change(&self, since: Position, viewer: &Viewer) -> Answered {
        let ((mut changes, changed, has_hidden), _) = viewer.hub.with_space(&viewer.space, |space, _| {
            (self.changes.watch(space), has_changed(space, since), space.hidden().next().is_some())
        })?;
        if !changed {
            tokio::select! {
                _ = changes.changed() => {}
                () = tokio::time::sleep(LOOK_AGAIN), if has_hidden => {}
            }
        }
        Ok(Default::default())
    }
}

/// Returns when all that the task saw is durable.
async fn report(Done { answer, texts, seen }: Done, viewer: &Viewer) -> Answered {
    let departure = viewer.visit(|_, now| seen.departure(now)).await?;
    let (is_rdf, solved) = (answer.is_rdf, answer.solved);
    Ok((Report { position: seen.position, departure, is_rdf, solved, ..Report::default() }, texts))
}

//! An entry that is kept alive by rewriting it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde::Serialize;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::draft::{Draft, Values};
use crate::encode::to_json;
use crate::error::{Code, Result};
use crate::outcome::Written;
use crate::renewer::Renewer;
use crate::space::Space;

/// An entry that keeps itself alive, from [`Space::presence`]. Dropping it deletes the entry.
#[derive(Debug)]
#[must_use = "dropping a presence deletes its entry"]
pub struct Presence {
    space: Space,
    /// Locked for each write, so that none can overtake another or the final delete.
    entry: Arc<Mutex<Rewritten>>,
    /// `None` once the delete has been started.
    renewer: Option<Renewer>,
}

#[derive(Debug)]
struct Rewritten {
    values: Values,
    written: Written,
}

impl Presence {
    pub(crate) async fn start(space: Space, values: Values) -> Result<Presence> {
        let ttl = values.duration(Param::Ttl, "forever")?;
        let written = Draft::new(&space, values.clone()).result().await?;
        let entry = Arc::new(Mutex::new(Rewritten { values, written }));
        let shared = (space.clone(), entry.clone());
        let renewer = Renewer::start(ttl, Duration::MAX, move || {
            let (space, entry) = shared.clone();
            async move {
                // A rewrite that fails is tried again after the next gap, which also brings back an entry that expired.
                drop(write(&space, entry.lock_owned().await, None).await);
                Ok(())
            }
        });
        Ok(Presence { space, entry, renewer: Some(renewer) })
    }

    /// Replaces the entry's data, now and in later rewrites.
    pub async fn update(&self, data: impl Serialize) -> Result<()> {
        let data = to_json("data", data)?;
        write(&self.space, self.entry.clone().lock_owned().await, Some(data)).await
    }

    /// Deletes the entry now, unless someone else has since written its key.
    pub async fn leave(mut self) -> Result<()> {
        let deleting = self.delete();
        self.space.run_to_the_end(deleting).await
    }

    fn delete(&mut self) -> impl Future<Output = Result<()>> + use<> {
        let (space, entry, renewer) = (self.space.clone(), self.entry.clone(), self.renewer.take());
        async move {
            let entry = entry.lock().await;
            drop(renewer);
            let Written { id, version, .. } = &entry.written;
            let values = Values::new(Op::Delete).text(Param::Id, id).text(Param::IfVersion, version.to_string());
            match Draft::new(&space, values).done().await {
                Err(error) if matches!(error.code(), Code::NotFound | Code::Conflict) => Ok(()),
                result => result,
            }
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        if self.renewer.is_some() {
            let deleting = self.delete();
            self.space.start_cleanup(deleting.map(drop));
        }
    }
}

/// It outlives its caller, since the delete needs the version that the last write made.
async fn write(space: &Space, mut entry: OwnedMutexGuard<Rewritten>, data: Option<String>) -> Result<()> {
    let values = data.into_iter().fold(entry.values.clone(), |values, data| values.text(Param::Data, data));
    let draft = Draft::new(space, values.clone());
    let writing = async move {
        *entry = Rewritten { values, written: draft.result().await? };
        Ok(())
    };
    space.run_to_the_end(writing).await
}

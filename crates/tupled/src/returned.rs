//! A handler's result that holds jobs. Its own job waits for them, and takes their results as its own.
//!
//! Meanwhile the result is kept in the job's `progress`, in the form that Python's workers use.

use serde::{Deserialize, Serialize};

use crate::encode::{from_json, to_json};
use crate::entry::RawEntry;
use crate::error::Result;
use crate::inputs::{with_markers, with_results};
use crate::members::Json;

/// How a job whose handler has returned goes on.
pub(crate) enum Ending {
    /// With its result.
    Done(String),
    Waits {
        needs: Vec<String>,
        progress: String,
    },
}

#[derive(Serialize, Deserialize)]
struct Progress {
    #[serde(rename = "$steps")]
    steps: Json,
    #[serde(rename = "$returns")]
    returns: Returned,
}

#[derive(Serialize, Deserialize)]
struct Returned {
    needs: Vec<String>,
    /// With markers that count in `needs`.
    value: Json,
}

impl Ending {
    pub fn of(result: impl Serialize) -> Result<Ending> {
        let mut needs = Vec::new();
        let value = with_markers(&to_json("its result", result)?, &mut needs)?;
        if needs.is_empty() {
            return Ok(Ending::Done(value));
        }
        let returns = Returned { needs: needs.clone(), value: from_json(&value)? };
        Ok(Ending::Waits { needs, progress: to_json("its result", Progress { steps: from_json("{}")?, returns })? })
    }

    /// `None` unless an earlier run of this job returned jobs.
    pub fn of_earlier_run(entry: &RawEntry) -> Option<Result<Ending>> {
        let progress = entry.progress.as_ref()?;
        let Returned { needs, value } = progress.parse::<Progress>().ok()?.returns;
        Some(if entry.inputs.iter().map(|input| &input.id).eq(&needs) {
            with_results(value.text(), &entry.inputs).map(Ending::Done)
        } else {
            // Its worker was lost between storing the result and waiting.
            Ok(Ending::Waits { needs, progress: progress.text().into() })
        })
    }
}

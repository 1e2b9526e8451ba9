//! A handler's result that holds jobs. Its own job waits for them, and takes their results as its own.
//!
//! Meanwhile the result is kept in the job's `progress`, in the form that Python's workers use.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::encode::{from_json, to_json};
use crate::entry::RawEntry;
use crate::error::{Error, Result};
use crate::inputs::{with_markers, with_results};
use crate::members::{Input, Json};

const INPUTS_GONE: &str = "the job was edited after it had returned other jobs, and its own inputs are gone; \
    put values in place of $input and $inputs";

/// How a job whose handler has returned goes on.
pub(crate) enum Ending {
    /// With its result.
    Done(String),
    /// The handler has just returned these jobs.
    Returns {
        needs: Vec<String>,
        value: Json,
    },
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
    version: u64,
    digest: u32,
}

fn digest_of(entry: &RawEntry) -> u32 {
    crc32fast::hash(entry.data.0.as_bytes())
}

/// What the handler returned holds only for the job as it now `stands`, after any change that the handler made itself.
pub(crate) fn progress_for(needs: Vec<String>, value: Json, stands: &RawEntry) -> Result<String> {
    let returns = Returned { needs, value, version: stands.version, digest: digest_of(stands) };
    to_json("its result", Progress { steps: from_json("{}")?, returns })
}

impl Ending {
    pub fn of(result: impl Serialize) -> Result<Ending> {
        let mut needs = Vec::new();
        let value = with_markers(&to_json("its result", result)?, &mut needs)?;
        Ok(if needs.is_empty() { Ending::Done(value) } else { Ending::Returns { needs, value: from_json(&value)? } })
    }

    /// `None` if the handler is to run: no earlier run returned jobs, or the job has other data or needs since.
    pub fn of_earlier_run(entry: &RawEntry) -> Option<Result<Ending>> {
        let progress = entry.progress.as_ref()?;
        let Returned { needs, value, version, digest } = progress.parse::<Progress>().ok()?.returns;
        let by_id: HashMap<_, _> = entry.inputs.iter().map(|input| (&input.id, input)).collect();
        let awaited: Option<Vec<Input>> = needs.iter().map(|id| by_id.get(id).copied().cloned()).collect();
        match awaited {
            Some(inputs) if digest == digest_of(entry) => Some(with_results(value.text(), &inputs).map(Ending::Done)),
            // Its worker was lost between storing the result and waiting.
            None if version == entry.version => Some(Ok(Ending::Waits { needs, progress: progress.text().into() })),
            None if !entry.inputs.is_empty() && !needs.iter().any(|id| by_id.contains_key(id)) => None,
            _ => with_results(&entry.data.0, &[]).is_err().then(|| Err(Error::invalid(INPUTS_GONE))),
        }
    }
}

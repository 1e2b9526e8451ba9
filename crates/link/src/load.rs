//! An entry as it crosses a link.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tupled_model::codec::{Decoder, put_entry_with_notes, put_number};
use tupled_model::entry::Entry;
use tupled_model::error::{Error, invalid, refuse};
use tupled_model::identity::Identity;
use tupled_model::job::check_content_type;
use tupled_model::json;
use tupled_model::limits::check_name;
use tupled_model::time::Now;
use tupled_model::token::Id;
use tupled_model::type_name::{check_type_name, is_system};

use crate::clocks::shift_times;

/// Its times are by the sender's wall clock, and its id is the one that it has there.
#[derive(Clone, Debug)]
pub struct Load(pub Entry);

impl Load {
    pub fn pack(mut entry: Entry, now: Now) -> Load {
        shift_times(&mut entry, now.skew);
        Load(entry)
    }

    /// For a space that only looks at the entry, and so learns no more than a reader could.
    pub fn shown(mut entry: Entry, now: Now) -> Load {
        if entry.status().claim.is_some() || entry.status().attachment.is_some() {
            let status = entry.status_mut();
            status.attachment = None;
            if let Some(claim) = &mut status.claim {
                (claim.fence, claim.former_lane) = (0, None);
            }
        }
        if entry.labels().lane_types.is_some() {
            entry.labels_mut().lane_types = None;
        }
        if entry.job().carried.is_some() {
            entry.job_mut().carried = None;
        }
        Load::pack(entry, now)
    }

    /// Checks all that the engine and the rendering of a reply trust to be well formed.
    pub fn unpack(&self, now: Now) -> Result<Entry, Error> {
        if self.0.state().is_record() {
            return Err(invalid!("a record never crosses a link"));
        }
        self.unpack_any(now)
    }

    /// For an event, which shows an entry that has gone as its record.
    pub fn unpack_any(&self, now: Now) -> Result<Entry, Error> {
        check_type_name(self.0.type_name())?;
        if is_system(self.0.type_name()) {
            return Err(refuse!(NoPerm, "types under sys never cross a link"));
        }
        let data = json::check(self.0.data(), json::DEEPEST)?;
        if !data.starts_with(['{', '[']) {
            return Err(invalid!("an entry's data must be an object or an array"));
        }
        let mut entry = if data == self.0.data() { self.0.clone() } else { self.0.with_data(&data) };
        let labels = entry.labels();
        labels.origin.as_deref().map(check_name).transpose()?;
        for identity in [&labels.from, &labels.to, &entry.status().holder].into_iter().flatten() {
            if Identity::parse(identity.text())?.as_ref() != Some(identity) {
                return Err(invalid!("an identity must be compact JSON, and not empty"));
            }
        }
        let (job, run) = (entry.job(), entry.run());
        job.content_type.as_deref().map_or(Ok(()), check_content_type)?;
        let texts = [&job.backoff, &job.meta, &job.carried, &run.result, &run.progress, &run.errors, &run.inputs];
        for text in texts.into_iter().flatten() {
            if json::check(text, json::DEEPEST)? != text.as_str() {
                return Err(invalid!("a job's members must be compact JSON"));
            }
        }
        shift_times(&mut entry, now.skew.saturating_neg());
        Ok(entry)
    }
}

impl Serialize for Load {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        put_number(&mut bytes, self.0.id.0);
        put_entry_with_notes(&mut bytes, &self.0);
        to.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for Load {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Load, D::Error> {
        let mut decoder = Decoder(<&[u8]>::deserialize(from)?);
        let entry = decoder.number().and_then(|id| decoder.entry(Id(id)));
        entry.map(Load).map_err(|damage| serde::de::Error::custom(damage.0))
    }
}

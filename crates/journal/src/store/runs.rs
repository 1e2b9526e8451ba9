//! A space's folded records, packed in runs of neighbouring keys. A run's number is its last key.

use tupled_model::log_record::{Action, LogRecord, LogRecords};

use super::rows::{self, PAGE_OVERHEAD, Rows};
use crate::error::Fault;

/// Longer runs cost less to write in order and to load; shorter ones cost less to change here and there.
const RUN_BYTES: usize = (8 << 10) - PAGE_OVERHEAD;

/// What records add up to, for one key.
struct Outcome<'a> {
    key: u64,
    /// Whether what was known of the key before is void.
    replaces: bool,
    put: Option<&'a [u8]>,
    patch: Option<&'a [u8]>,
}

fn outcomes(records: &[u8]) -> Result<Vec<Outcome<'_>>, Fault> {
    let mut records = LogRecords(records).collect::<Result<Vec<_>, _>>()?;
    // Whatever came before a `Clear` has been dealt with.
    records.retain(|record| record.action != Action::Clear);
    if !records.is_sorted_by_key(|record| record.key) {
        records.sort_by_key(|record| record.key);
    }
    let of_one_key = records.chunk_by(|one, next| one.key == next.key);
    Ok(of_one_key
        .map(|records| {
            let base = records.iter().rfind(|record| record.action != Action::Patch);
            Outcome {
                key: records[0].key,
                replaces: base.is_some(),
                put: base.filter(|record| record.action == Action::Put).map(|record| record.value),
                patch: records.last().filter(|record| record.action == Action::Patch).map(|record| record.value),
            }
        })
        .collect())
}

/// Applies records, given in the order appended, and keeps the count of stored `bytes` true.
pub(super) fn merge(runs: &mut Rows<'_>, records: &[u8], bytes: &mut u64) -> Result<(), Fault> {
    let mut changes = outcomes(records)?.into_iter().peekable();
    let mut packer = Packer { runs, run: Vec::new(), last_key: 0, bytes };
    let mut old = Vec::new();
    let mut previous: Option<u64> = None;
    while let Some(next) = changes.peek() {
        let number = rows::seek(packer.runs, next.key)?;
        // What is left over from a run joins the next, unless an untouched one lies between them.
        if let Some(previous) = previous
            && rows::seek(packer.runs, previous + 1)? != number
        {
            packer.flush()?;
        }
        let Some(number) = number else { break };
        rows::take(packer.runs, number, &mut old)?;
        *packer.bytes -= old.len() as u64;
        for mut stored in outcomes(&old)? {
            while let Some(new) = changes.next_if(|change| change.key < stored.key) {
                packer.push(new)?;
            }
            match changes.next_if(|change| change.key == stored.key) {
                Some(change) if change.replaces => stored = change,
                Some(change) => stored.patch = change.patch,
                None => {}
            }
            packer.push(stored)?;
        }
        previous = Some(number);
    }
    changes.try_for_each(|new| packer.push(new))?;
    packer.flush()
}

struct Packer<'a, 't> {
    runs: &'a mut Rows<'t>,
    run: Vec<u8>,
    last_key: u64,
    bytes: &'a mut u64,
}

impl Packer<'_, '_> {
    fn push(&mut self, Outcome { key, put, patch, .. }: Outcome<'_>) -> Result<(), Fault> {
        let Some(value) = put else { return Ok(()) };
        let start = self.run.len();
        LogRecord { action: Action::Put, key, value }.encode(&mut self.run);
        if let Some(value) = patch {
            LogRecord { action: Action::Patch, key, value }.encode(&mut self.run);
        }
        if self.run.len() > RUN_BYTES {
            self.store(start)?;
        }
        self.last_key = key;
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Fault> {
        self.store(self.run.len())
    }

    fn store(&mut self, length: usize) -> Result<(), Fault> {
        if length > 0 {
            *self.bytes += rows::insert(self.runs, self.last_key, &[&self.run[..length]])?;
            self.run.drain(..length);
        }
        Ok(())
    }
}

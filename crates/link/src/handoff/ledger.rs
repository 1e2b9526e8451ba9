//! The destination's side of a hand-off.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tupled_engine::Space;
use tupled_model::error::Code;
use tupled_model::token::Id;

use super::parcel::{Attachment, MOST_UNSETTLED, Offer, Parcel, Purpose, Verdict, Verdicts};
use crate::clocks::{Clocks, Reading};
use crate::entries;
use crate::error::perishable;
use crate::metadata::{Metadata, SiteId};

/// What a destination remembers of one source.
#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    floor: u64,
    /// The highest number judged.
    judged: u64,
    refusals: BTreeMap<u64, Verdict>,
    /// Why an entry was put off, while those behind it may still come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    held_up: Option<String>,
}

impl Metadata for Ledger {
    const KIND: u64 = 14;
}

impl Ledger {
    /// Whether the source is known to have heard every verdict.
    pub fn is_settled(&self) -> bool {
        self.floor > self.judged
    }
}

/// A parcel that has just been judged.
pub struct Arrival {
    pub purpose: Purpose,
    pub source_id: u64,
    pub id: Option<Id>,
    pub verdict: Verdict,
}

/// Step 2. While `closed` gives a reason, nothing is taken in.
pub fn receive(space: &mut Space, from: SiteId, offer: &Offer, closed: Option<&str>) -> (Verdicts, Vec<Arrival>) {
    let mut ledger = Ledger::load(space, from.0).unwrap_or_default();
    ledger.floor = ledger.floor.max(offer.floor);
    ledger.refusals = ledger.refusals.split_off(&ledger.floor);
    let (mut verdicts, mut arrivals) = (Vec::new(), Vec::new());
    for parcel in &offer.parcels {
        let verdict = if parcel.number < ledger.floor {
            Verdict::Forgotten
        } else if parcel.number <= ledger.judged {
            ledger.refusals.get(&parcel.number).cloned().unwrap_or(Verdict::Accepted)
        } else if (parcel.after >= ledger.floor && parcel.after > ledger.judged)
            || ledger.refusals.len() > MOST_UNSETTLED
        {
            break;
        } else {
            let in_order = parcel.purpose.keeps_order();
            ledger.held_up.take_if(|_| in_order && parcel.leads);
            let (id, verdict) = match (closed, &ledger.held_up) {
                (Some(reason), _) => (None, turn_away(parcel, reason)),
                (None, Some(reason)) if in_order => (None, Verdict::Deferred(reason.clone())),
                _ => judge(space, parcel, offer),
            };
            if let (Verdict::Deferred(reason), true) = (&verdict, in_order) {
                ledger.held_up = Some(reason.clone());
            }
            ledger.judged = parcel.number;
            ledger.refusals.extend((verdict != Verdict::Accepted).then(|| (parcel.number, verdict.clone())));
            arrivals.push(Arrival { purpose: parcel.purpose, source_id: parcel.id, id, verdict: verdict.clone() });
            verdict
        };
        verdicts.push((parcel.number, verdict));
    }
    ledger.store(space, from.0);
    (verdicts, arrivals)
}

/// Other entries go back to being used at their source. One that was written for here would be offered for ever.
fn turn_away(parcel: &Parcel, reason: &str) -> Verdict {
    match parcel.purpose {
        Purpose::Write { .. } => Verdict::Refused(reason.into()),
        _ => Verdict::Deferred(reason.into()),
    }
}

fn judge(space: &mut Space, parcel: &Parcel, offer: &Offer) -> (Option<Id>, Verdict) {
    let Some(mut load) = parcel.load.clone() else {
        return (None, turn_away(parcel, "a link on the way does not share the entry's type or graph"));
    };
    if matches!(parcel.purpose, Purpose::Write { needs_disk: true, .. }) && !space.keeps_data() {
        return (None, Verdict::Refused(perishable("it")));
    }
    Clocks { theirs: offer.sent_at, ours: Reading::of(space.now()) }.align(&mut load.0);
    let arrival = load.unpack(space.now()).and_then(|mut entry| {
        let via = Attachment::of(&entry).via;
        entry.status_mut().attachment = Some(Attachment { via, ..Attachment::default() }.text());
        entries::take_in(space, entry, parcel.purpose, &[Some(&offer.authority), parcel.authority.as_ref()])
    });
    match arrival {
        Ok(id) => (id, Verdict::Accepted),
        Err(error) if error.code == Code::TryAgain => (None, Verdict::Deferred(format!("{:.300}", error.message))),
        Err(error) => (None, Verdict::Refused(format!("{:.300}", error.to_string()))),
    }
}

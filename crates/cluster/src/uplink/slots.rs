//! Request ids for clients that gave none. As slots, they let the leader forget each result at the next call.

use parking_lot::Mutex;

use crate::types::random_id;

const MOST_KEPT: usize = 4096;

#[derive(Default)]
pub(crate) struct Slots(Mutex<Vec<Slot>>);

pub(crate) struct Slot {
    name: [u64; 2],
    pub counter: u64,
}

impl Slots {
    pub(crate) fn take(&self) -> Slot {
        let slot = self.0.lock().pop().unwrap_or_else(|| Slot { name: [random_id(), random_id()], counter: 0 });
        Slot { counter: slot.counter + 1, ..slot }
    }

    /// Only for a slot whose call has been answered.
    pub(crate) fn give_back(&self, slot: Slot) {
        let mut free = self.0.lock();
        if free.len() < MOST_KEPT {
            free.push(slot);
        }
    }
}

impl Slot {
    pub fn name(&self) -> String {
        format!("~{:016x}{:08x}", self.name[0], self.name[1] as u32)
    }

    pub fn id(&self) -> String {
        format!("{}.{}", self.name(), self.counter)
    }
}

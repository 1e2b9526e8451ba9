//! What is known of a call while it is under way.

use parking_lot::Mutex;
use tupled_model::call::Call;
use tupled_model::parameter::Param;

use crate::error::Error;

/// Carries one request at a time, as `~SLOT.N`. Each new number tells the server that it may forget the results
/// before it.
pub(crate) struct Slot {
    id: String,
    name_length: usize,
    number: u64,
}

impl Slot {
    fn new() -> Slot {
        // Short, since the server stores it with every change: 96 random bits, six to a character.
        const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
        let mut random = [0; 16];
        getrandom::fill(&mut random).expect("the system has a source of randomness");
        let id = format!("~{}.", String::from_iter(random.map(|byte| char::from(DIGITS[usize::from(byte % 64)]))));
        Slot { name_length: id.len(), id, number: 0 }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn advance(&mut self) {
        self.number += 1;
        self.id.truncate(self.name_length);
        self.id.push_str(itoa::Buffer::new().format(self.number));
    }
}

/// The slots that are not in use.
#[derive(Default)]
pub(crate) struct Slots(Mutex<Vec<Slot>>);

impl Slots {
    /// A slot with an id that has never been sent.
    pub fn take(&self) -> Slot {
        let idle = self.0.lock().pop();
        let mut slot = idle.unwrap_or_else(Slot::new);
        slot.advance();
        slot
    }

    pub fn put_back(&self, slot: Slot) {
        self.0.lock().push(slot);
    }
}

/// How the server knows a request again.
pub(crate) enum RequestId {
    /// Repeating it is harmless anyway.
    None,
    Slot(Slot),
    /// The caller chose it, and it is in the call.
    Given(String),
}

/// One call's id, and whether the server may be acting on it.
pub(crate) struct CallState {
    pub id: RequestId,
    /// While this is set, giving up must be followed by a `cancel`.
    pub unsettled: bool,
    pub resend: Resend,
}

/// For how long a call is sent again while the server is away.
#[derive(Clone, Copy)]
pub(crate) enum Resend {
    /// For the client's time-out, or longer if it is in doubt or has begun to wait.
    Usual,
    /// For as long as the server remembers requests.
    WithinWindow,
    /// Until the space is closed, and also while the server has no room. This is only for a call that may take
    /// effect twice.
    Always(Report),
}

/// Is told what has begun to hold up a call, and `None` once an outage is over.
pub type Report = fn(Option<&Error>);

impl Resend {
    pub const QUIETLY: Resend = Resend::Always(|_| {});

    pub fn is_endless(self) -> bool {
        matches!(self, Resend::Always(_))
    }
}

impl CallState {
    pub fn new(id: RequestId, resend: Resend) -> CallState {
        CallState { id, unsettled: false, resend }
    }

    pub fn slot_id(&self) -> Option<&str> {
        match &self.id {
            RequestId::Slot(slot) => Some(slot.id()),
            _ => None,
        }
    }

    /// The command to send, with this call's slot id.
    pub fn words<'a>(&'a self, call: &'a Call<'_>) -> impl Iterator<Item = &'a [u8]> + Clone {
        call.words().chain(self.slot_id().into_iter().flat_map(|id| [Param::RequestId.name(), id]).map(str::as_bytes))
    }

    /// Moves on from a request that was answered to the next leg of the same wait.
    pub fn next_leg(&mut self) {
        self.unsettled = false;
        if let RequestId::Slot(slot) = &mut self.id {
            slot.advance();
        }
    }
}

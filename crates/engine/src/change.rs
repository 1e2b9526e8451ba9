//! One change to one entry.

use tupled_model::entry::Entry;
use tupled_model::event::EventKind;
use tupled_model::token::Id;

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub id: Id,
    pub kind: Kind,
    pub before: Option<Entry>,
    /// Either may be a record.
    pub after: Option<Entry>,
    /// The rules with `on` have seen it, or are not to.
    pub is_heard: bool,
    /// It is allowed however full the space is.
    pub is_exempt: bool,
}

impl Change {
    #[inline]
    pub fn new(id: Id, kind: Kind, before: Option<Entry>, after: Option<Entry>) -> Change {
        Change { id, kind, before, after, is_heard: false, is_exempt: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Event(EventKind),
    /// The ack of an entry that was replaced during its claim. Followers see `released`.
    AckedAgain,
    /// Logged, but no event: a renewal.
    Quiet,
    /// Not even logged: what a restart undoes anyway.
    Transient,
}

impl Kind {
    /// The number that is stored for it.
    #[inline]
    pub fn code(self) -> Option<u8> {
        match self {
            Kind::Quiet => Some(0),
            Kind::Event(kind) => Some(kind as u8),
            Kind::AckedAgain => Some(127),
            Kind::Transient => None,
        }
    }

    pub fn from_code(code: u8) -> Option<Kind> {
        let mut kinds = EventKind::ALL.into_iter().map(Kind::Event).chain([Kind::Quiet, Kind::AckedAgain]);
        kinds.find(|kind| kind.code() == Some(code))
    }

    #[inline]
    pub fn event(self) -> Option<EventKind> {
        match self {
            Kind::Event(kind) => Some(kind),
            Kind::AckedAgain => Some(EventKind::Released),
            Kind::Quiet | Kind::Transient => None,
        }
    }

    #[inline]
    pub fn is_ack(self) -> bool {
        matches!(self, Kind::Event(EventKind::Acked) | Kind::AckedAgain)
    }
}

impl From<EventKind> for Kind {
    fn from(kind: EventKind) -> Kind {
        Kind::Event(kind)
    }
}

impl From<Option<EventKind>> for Kind {
    fn from(kind: Option<EventKind>) -> Kind {
        kind.map_or(Kind::Quiet, Kind::Event)
    }
}

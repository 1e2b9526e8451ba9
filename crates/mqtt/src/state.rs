//! All that the broker knows.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;
use foldhash::HashMap;
use slab::Slab;
use tupled_engine::Tapped;
use tupled_model::limits::Limits;
use tupled_model::time::Time;
use tupled_model::token::Id;

use crate::context::Context;
use crate::delivery::Queue;
use crate::session::Session;
use crate::subscription::Options;
use crate::tree::Tree;

/// A place in the table of sessions or of groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subscriber {
    Session(usize),
    Group(usize),
}

/// A shared subscription. Its messages wait here, and not behind a member that is busy or away.
pub(crate) struct Group {
    /// `$share/GROUP/FILTER`
    pub name: ArcStr,
    pub members: Vec<(usize, Options)>,
    /// Where among the members the next search begins.
    pub turn: usize,
    /// Its messages are stored while there are any such members.
    pub durable_members: usize,
    pub queue: Queue,
    pub has_warned: bool,
}

pub(crate) struct State {
    pub limits: Limits,
    pub sessions: Slab<Box<Session>>,
    pub by_id: HashMap<ArcStr, usize>,
    pub groups: Slab<Group>,
    pub by_group_name: HashMap<ArcStr, usize>,
    pub tree: Tree<Subscriber, Options>,
    /// The entry of each retained topic.
    pub retained: BTreeMap<Box<str>, Id>,
    /// When each session that is away is next due.
    pub timers: BTreeSet<(Time, usize)>,
    /// Kept only for their memory.
    pub found: Vec<(Subscriber, Options)>,
    pub tapped: Vec<Tapped>,
}

impl State {
    pub fn new(limits: Limits) -> State {
        State {
            limits,
            sessions: Slab::new(),
            by_id: HashMap::default(),
            groups: Slab::new(),
            by_group_name: HashMap::default(),
            tree: Tree::new(),
            retained: BTreeMap::new(),
            timers: BTreeSet::new(),
            found: Vec::new(),
            tapped: Vec::new(),
        }
    }

    pub fn add_session(&mut self, cx: &mut Context<'_>, session: Session) -> usize {
        cx.common.other_bytes += session.weight();
        cx.common.figures.sessions += 1;
        self.by_id.insert(session.id.clone(), self.sessions.vacant_key());
        self.sessions.insert(Box::new(session))
    }
}

//! What may cross a link: the rights and bounds of its token, within the types that it shares.

use serde::{Deserialize, Serialize};
use tupled_model::access::{Access, Right};
use tupled_model::entry::Entry;
use tupled_model::topic;
use tupled_model::type_name::{is_system, is_within};

/// `None` is no bound, and an empty list lets nothing through.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Bounds {
    pub types: Option<Vec<String>>,
    pub graphs: Option<Vec<String>>,
    pub topics: Option<Vec<String>>,
}

impl Bounds {
    pub fn of(access: &Access) -> Bounds {
        let list = |list: &Vec<String>| (!list.is_empty()).then(|| list.clone());
        Bounds { types: list(&access.types), graphs: list(&access.graphs), topics: list(&access.topics) }
    }

    pub fn narrow(&mut self, other: &Bounds) {
        intersect(&mut self.types, other.types.as_deref(), is_within);
        intersect(&mut self.graphs, other.graphs.as_deref(), is_graph_within);
        intersect(&mut self.topics, other.topics.as_deref(), is_topic_within);
    }

    #[must_use]
    pub fn within(mut self, other: &Bounds) -> Bounds {
        self.narrow(other);
        self
    }

    /// Leaves out the types of which `other` lets through all that this does.
    pub fn leave_to(&mut self, other: &Bounds) {
        if !is_inside(&self.graphs, &other.graphs, is_graph_within)
            || !is_inside(&self.topics, &other.topics, is_topic_within)
        {
            return;
        }
        match &mut self.types {
            Some(types) => types.retain(|name| !other.covers_type(name)),
            None if other.types.is_none() => self.types = Some(Vec::new()),
            None => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.types.as_ref().is_some_and(Vec::is_empty)
    }

    /// Roughly the bytes of memory that its lists take.
    pub fn weight(&self) -> usize {
        let names = [&self.types, &self.graphs, &self.topics].into_iter().flatten().flatten();
        names.map(|name| size_of::<String>() + name.len()).sum()
    }

    /// Whether it takes in a type and all of its subtypes. Only the absence of bounds covers `*`.
    pub fn covers_type(&self, name: &str) -> bool {
        self.types.as_ref().is_none_or(|types| types.iter().any(|allowed| is_within(name, allowed)))
    }

    pub fn covers(&self, entry: &Entry) -> bool {
        let graph = |iri: &str| self.graphs.as_ref().is_none_or(|graphs| graphs.iter().any(|at| iri.starts_with(at)));
        !is_system(entry.type_name())
            && self.covers_type(entry.type_name())
            && entry.iri().is_none_or(|iri| graph(iri))
            && self.topics.as_ref().is_none_or(|filters| entry.is_within_topics(filters))
    }

    /// Never an admin's, which is what keeps `sys.*` at home.
    pub fn access(&self, name: String, right: Right) -> Access {
        // An empty list in an `Access` is no bound, so it gets a name that nothing has.
        let list = |list: &Option<Vec<String>>| match list {
            Some(list) if list.is_empty() => vec!["\0".into()],
            list => list.clone().unwrap_or_default(),
        };
        let [types, graphs, topics] = [&self.types, &self.graphs, &self.topics].map(list);
        Access { name, rights: vec![right], spaces: Vec::new(), types, graphs, topics }
    }
}

fn is_graph_within(iri: &str, prefix: &str) -> bool {
    iri.starts_with(prefix)
}

fn is_topic_within(filter: &str, wider: &str) -> bool {
    topic::includes(wider, filter)
}

fn is_inside(ours: &Option<Vec<String>>, theirs: &Option<Vec<String>>, within: impl Fn(&str, &str) -> bool) -> bool {
    let Some(theirs) = theirs else { return true };
    ours.as_ref().is_some_and(|ours| ours.iter().all(|name| theirs.iter().any(|wide| within(name, wide))))
}

fn intersect(ours: &mut Option<Vec<String>>, theirs: Option<&[String]>, within: impl Fn(&str, &str) -> bool) {
    let Some(theirs) = theirs else { return };
    let Some(ours) = ours else { return *ours = Some(theirs.to_vec()) };
    let inside = |names: &[String], wider: &[String]| -> Vec<String> {
        names.iter().filter(|name| wider.iter().any(|wide| within(name, wide))).cloned().collect()
    };
    *ours = [inside(ours, theirs), inside(theirs, ours)].concat();
    ours.sort_unstable();
    ours.dedup();
}

/// What a message needs of each link that it crosses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    Read,
    Take,
    Give,
}

/// As one end of a link sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permit {
    /// This end may read the other's entries.
    pub read: bool,
    /// The other end may read this one's.
    pub show: bool,
    /// Entries may move to this end.
    pub take: bool,
    /// Entries may move to the other end.
    pub give: bool,
    /// The link also joins the spaces beyond its ends.
    pub transit: bool,
    /// Entries may cross it from a disk to a space that has none.
    pub allow_memory: bool,
    pub bounds: Bounds,
}

impl Permit {
    /// For the end that dials.
    pub fn of(access: &Access, share: Option<Vec<String>>, allow_memory: bool) -> Permit {
        let mut bounds = Bounds::of(access);
        bounds.narrow(&Bounds { types: share, ..Bounds::default() });
        let [read, take, give, transit] =
            [Right::Read, Right::Take, Right::Write, Right::Remote].map(|r| access.has(r));
        Permit { read, show: true, take, give, transit, allow_memory, bounds }
    }

    #[must_use]
    pub fn reversed(&self) -> Permit {
        Permit { read: self.show, show: self.read, take: self.give, give: self.take, ..self.clone() }
    }

    /// Whether only its types bound it, which is all that a link with no token can be told.
    pub fn is_whole(&self) -> bool {
        self.read
            && self.show
            && self.take
            && self.give
            && self.transit
            && self.bounds.graphs.is_none()
            && self.bounds.topics.is_none()
    }

    pub fn allows(&self, need: Need) -> bool {
        match need {
            Need::Nothing => true,
            Need::Read => self.read,
            Need::Take => self.take,
            Need::Give => self.give,
        }
    }
}

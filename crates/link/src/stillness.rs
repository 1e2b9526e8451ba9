//! Tells a `list` or a `count` whether entries moved while it looked, so that it may have met one twice or not at all.

use std::time::{Duration, Instant};

use arcstr::ArcStr;
use tupled_model::type_set::TypeSet;

use crate::permit::Bounds;
use crate::site::Site;
use crate::state::State;
use crate::wire::Stillness;

const MOST_TYPES: usize = 4096;

impl State {
    pub fn note_moves<'a>(&mut self, types: impl IntoIterator<Item = &'a ArcStr>) {
        if self.moves.len() > MOST_TYPES {
            self.moves.clear();
        }
        let now = Instant::now();
        self.moves.extend(types.into_iter().map(|name| (name.clone(), now)));
    }
}

impl Site {
    /// An entry on its way to a space that is out of reach is seen only here, and so disturbs nothing.
    pub fn stillness(&self, types: &str, bounds: &Bounds) -> Stillness {
        let types = TypeSet::parse(types).ok()?;
        let is_seen = |name: &str| types.matches(name) && bounds.covers_type(name);
        let stillness = self.with_space(|space| {
            let (outbox, state) = (self.outbox.lock(), self.state.lock());
            let mut busy = outbox.loads().filter(|(_, load)| *load > 0).map(|(to, _)| to).peekable();
            let reachable = busy.peek().map(|_| state.map.reachable()).unwrap_or_default();
            let mut under_way = busy.filter(|to| reachable.contains_key(to)).flat_map(|to| outbox.unsettled(to));
            if under_way.any(|id| space.get(id).is_some_and(|entry| is_seen(entry.type_name()))) {
                return Some(Duration::ZERO);
            }
            state.moves.iter().filter(|(name, _)| is_seen(name)).map(|(_, at)| at.elapsed()).min()
        });
        stillness.ok()?.0
    }
}

//! Finds the subscriptions that match a topic, in time that does not depend on how many others there are.

use foldhash::HashMap;
use slab::Slab;
use smallvec::{SmallVec, smallvec};

const ROOT: usize = 0;

/// Its nodes are in one table, so that nothing recurses to the depth of a filter.
pub(crate) struct Tree<K, V> {
    nodes: Slab<Node<K, V>>,
}

struct Node<K, V> {
    /// By level, wildcards included. No topic has a level that is spelled as one.
    children: HashMap<Box<str>, usize>,
    has_wildcards: bool,
    /// In order of key. Most filters have one subscriber.
    values: SmallVec<[(K, V); 1]>,
}

impl<K, V> Node<K, V> {
    fn new() -> Node<K, V> {
        Node { children: HashMap::default(), has_wildcards: false, values: SmallVec::new() }
    }
}

impl<K: Ord + Copy, V: Copy> Tree<K, V> {
    pub fn new() -> Tree<K, V> {
        Tree { nodes: Slab::from_iter([(ROOT, Node::new())]) }
    }

    pub fn insert(&mut self, filter: &str, key: K, value: V) {
        let mut at = ROOT;
        for level in filter.split('/') {
            at = self.nodes[at].children.get(level).copied().unwrap_or_else(|| {
                let child = self.nodes.insert(Node::new());
                self.nodes[at].children.insert(level.into(), child);
                self.nodes[at].has_wildcards |= matches!(level, "+" | "#");
                child
            });
        }
        let values = &mut self.nodes[at].values;
        match values.binary_search_by_key(&key, |(key, _)| *key) {
            Ok(position) => values[position].1 = value,
            Err(position) => values.insert(position, (key, value)),
        }
    }

    pub fn remove(&mut self, filter: &str, key: K) {
        let (mut at, mut path) = (ROOT, Vec::new());
        for level in filter.split('/') {
            let Some(&child) = self.nodes[at].children.get(level) else { return };
            path.push((std::mem::replace(&mut at, child), level));
        }
        if let Ok(position) = self.nodes[at].values.binary_search_by_key(&key, |(key, _)| *key) {
            self.nodes[at].values.remove(position);
        }
        while self.nodes[at].values.is_empty()
            && self.nodes[at].children.is_empty()
            && let Some((parent, level)) = path.pop()
        {
            self.nodes.remove(std::mem::replace(&mut at, parent));
            self.nodes[parent].children.remove(level);
        }
    }

    /// Replaces `found` with the values of all matching filters, in order of key.
    pub fn find(&self, topic: &str, found: &mut Vec<(K, V)>) {
        found.clear();
        let mut filters = 0;
        let mut collect = |node: &Node<K, V>| {
            filters += usize::from(!node.values.is_empty());
            found.extend_from_slice(&node.values);
        };
        let mut open: SmallVec<[(usize, Option<&str>); 8]> = smallvec![(ROOT, Some(topic))];
        while let Some((at, rest)) = open.pop() {
            let node = &self.nodes[at];
            let has_wildcards = node.has_wildcards && !(at == ROOT && topic.starts_with('$'));
            if has_wildcards && let Some(all) = node.children.get("#") {
                collect(&self.nodes[*all]);
            }
            let Some(rest) = rest else {
                collect(node);
                continue;
            };
            let (level, rest) = rest.split_once('/').map_or((rest, None), |(level, rest)| (level, Some(rest)));
            open.extend(node.children.get(level).map(|child| (*child, rest)));
            if has_wildcards {
                open.extend(node.children.get("+").map(|child| (*child, rest)));
            }
        }
        if filters > 1 {
            found.sort_by_key(|(key, _)| *key);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use tupled_model::topic::{check_filter, includes};

    use super::*;

    #[test]
    fn it_finds_what_a_scan_of_the_filters_finds_and_frees_what_is_removed() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut name = |levels: &[&str]| {
            Vec::from_iter((0..random.usize(1..5)).map(|_| levels[random.usize(..levels.len())])).join("/")
        };
        let (mut tree, mut filters, mut found) = (Tree::new(), BTreeMap::new(), Vec::new());
        for key in 0..2000 {
            let filter = name(&["a", "b", "", "$s", "+", "#"]);
            if check_filter(&filter).is_ok() {
                tree.insert(&filter, key, ());
                filters.insert(key, filter);
            }
            if let Some(old) = filters.remove(&(key - 50)) {
                tree.remove(&old, key - 50);
            }
            let topic = name(&["a", "b", "", "$s"]);
            tree.find(&topic, &mut found);
            let scanned = filters.iter().filter(|(_, filter)| includes(filter, &topic)).map(|(key, _)| (*key, ()));
            assert_eq!(found, Vec::from_iter(scanned), "{topic}");
        }
        filters.iter().for_each(|(key, filter)| tree.remove(filter, *key));
        assert_eq!(tree.nodes.len(), 1);
    }
}

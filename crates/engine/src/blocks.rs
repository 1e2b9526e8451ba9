//! A queue that grows a block at a time.
//!
//! One that doubled would stall its space to copy itself, and leave as much again behind in the allocator.

use std::collections::VecDeque;

const BLOCK: usize = 256;

/// Every block but the first and the last is full, and only a lone block is ever empty.
#[derive(Debug)]
pub(crate) struct BlockQueue<T> {
    blocks: VecDeque<VecDeque<T>>,
    len: usize,
}

impl<T> Default for BlockQueue<T> {
    fn default() -> BlockQueue<T> {
        BlockQueue { blocks: VecDeque::new(), len: 0 }
    }
}

impl<T> BlockQueue<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.len += 1;
        match self.blocks.back_mut() {
            Some(last) if last.len() < BLOCK => last.push_back(item),
            last => {
                let mut block = VecDeque::with_capacity(if last.is_some() { BLOCK } else { 1 });
                block.push_back(item);
                self.blocks.push_back(block);
            }
        }
    }

    /// The oldest.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let first = self.blocks.front_mut()?;
        let item = first.pop_front()?;
        self.len -= 1;
        if first.is_empty() && self.len > 0 {
            self.blocks.pop_front();
        }
        Some(item)
    }

    /// All but the `skipped` oldest, of which it must have as many.
    pub fn from(&self, skipped: usize) -> impl Iterator<Item = &T> {
        let (block, within) = match skipped.checked_sub(self.blocks.front().map_or(0, VecDeque::len)) {
            Some(beyond) => (1 + beyond / BLOCK, beyond % BLOCK),
            None => (0, skipped),
        };
        let mut blocks = self.blocks.range(block.min(self.blocks.len())..);
        blocks.next().into_iter().flat_map(move |first| first.range(within..)).chain(blocks.flatten())
    }

    pub fn shrink(&mut self) {
        self.blocks.retain(|block| !block.is_empty());
        self.blocks.front_mut().into_iter().for_each(VecDeque::shrink_to_fit);
        self.blocks.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_as_a_plain_queue() {
        let mut random = fastrand::Rng::with_seed(4);
        let (mut fast, mut plain) = (BlockQueue::default(), VecDeque::new());
        for _ in 0..300 {
            for item in (0..random.usize(..3 * BLOCK)).map(|_| random.u32(..)) {
                fast.push(item);
                plain.push_back(item);
            }
            (0..random.usize(..4 * BLOCK)).for_each(|_| assert_eq!(fast.pop(), plain.pop_front()));
            if random.bool() {
                fast.shrink();
            }
            assert_eq!(fast.len(), plain.len());
            for skipped in [0, random.usize(..=plain.len()), plain.len()] {
                assert!(fast.from(skipped).eq(plain.range(skipped..)));
            }
        }
    }
}

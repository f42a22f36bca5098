//! Freed blocks, kept for the next tensor of their size.
//!
//! A training step asks for the same sizes as the one before. The system's allocator would hand
//! large ones back to the kernel, and fault every page in again.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use super::block::{Block, LARGE};

/// The most bytes that are kept.
const CAPACITY: usize = 1 << 30;

/// Blocks that were last used this many allocations ago are let go.
const PATIENCE: u64 = 50_000;

struct Cache {
    /// By size, each with the time at which it was freed, oldest first.
    free: BTreeMap<usize, Vec<(u64, Block)>>,
    bytes: usize,
    clock: u64,
}

/// Nobody waits for the cache, so it serves the child of a `fork` too.
fn cache() -> Option<MutexGuard<'static, Cache>> {
    static CACHE: Mutex<Cache> = Mutex::new(Cache { free: BTreeMap::new(), bytes: 0, clock: 0 });
    (0..64).find_map(|_| CACHE.try_lock().ok())
}

/// A block of at least `size` bytes, and whether they are all zero.
#[inline]
pub fn take(size: usize) -> Option<(Block, bool)> {
    if size < LARGE { Some((Block::zeroed(size)?, true)) } else { take_large(size) }
}

fn take_large(size: usize) -> Option<(Block, bool)> {
    // Eight sizes to an octave, so that batches of nearly the same size share blocks.
    let size = size.checked_next_multiple_of(1 << (size.ilog2() - 3))?;
    if let Some(mut cache) = cache() {
        cache.clock += 1;
        if let Some((_, block)) = cache.free.get_mut(&size).and_then(Vec::pop) {
            cache.bytes -= size;
            return Some((block, false));
        }
    }
    let block = Block::zeroed(size).or_else(|| {
        cache()?.shrink(|cache, _| cache.bytes > 0);
        Block::zeroed(size)
    })?;
    Some((block, true))
}

/// Keeps `block` if it is worth keeping.
#[inline]
pub fn give_back(block: Block) {
    if (LARGE..=CAPACITY / 2).contains(&block.size()) {
        keep(block);
    }
}

fn keep(block: Block) {
    let Some(mut cache) = cache() else { return };
    cache.clock += 1;
    let now = cache.clock;
    cache.bytes += block.size();
    cache.free.entry(block.size()).or_default().push((now, block));
    if cache.bytes > CAPACITY || now % 1024 < 2 {
        cache.shrink(|cache, freed| cache.bytes > CAPACITY || freed + PATIENCE < now);
    }
}

impl Cache {
    /// Frees the oldest block for as long as `should_go` says so, given the time of its last use.
    fn shrink(&mut self, should_go: impl Fn(&Self, u64) -> bool) {
        loop {
            let fronts = self.free.iter().filter_map(|(&size, list)| Some((list.first()?.0, size)));
            let Some((_, size)) = fronts.min().filter(|&(freed, _)| should_go(self, freed)) else {
                return;
            };
            self.free.entry(size).or_default().remove(0);
            self.bytes -= size;
        }
    }
}

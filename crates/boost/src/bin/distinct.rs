//! Counting a column's distinct values, as long as they are few.

use std::mem::replace;

use crate::rank::{from_sort_key, sort_key};

/// A bounded set of numbers. It is mostly asked for what it has, so it is kept nearly empty and a
/// lookup is one comparison.
pub(super) struct Distinct {
    /// Sort keys; 0 is that of a NaN, and marks a free slot.
    pub slots: Vec<u32>,
    len: usize,
    most: usize,
}

impl Distinct {
    /// It grows if it gets more than are `expected`.
    pub fn new(most: usize, expected: usize) -> Self {
        Self { slots: vec![0; (8 * most.min(expected) + 2).next_power_of_two()], len: 0, most }
    }

    pub fn keys(&self) -> impl Iterator<Item = u32> {
        self.slots.iter().copied().filter(|&key| key != 0)
    }

    /// Adds a new key, which belongs in this free slot.
    #[cold]
    fn add(&mut self, slot: usize, key: u32) {
        self.slots[slot] = key;
        self.len += 1;
        if 8 * self.len > self.slots.len() {
            let old = replace(self, Self::new(self.most, self.len));
            old.keys().for_each(|key| _ = self.insert(from_sort_key(key)));
        }
    }

    /// Whether `value` is now in the set.
    #[inline(always)]
    pub fn insert(&mut self, value: f32) -> bool {
        let key = sort_key(value);
        let hash = u64::from(key).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mut slot = (hash >> (64 - self.slots.len().trailing_zeros())) as usize;
        while self.slots[slot] != key {
            if self.slots[slot] != 0 {
                slot = (slot + 1) & (self.slots.len() - 1);
            } else if self.len == self.most {
                return false;
            } else {
                self.add(slot, key);
                break;
            }
        }
        true
    }
}

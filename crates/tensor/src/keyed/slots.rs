//! A hash table whose places can be asked for ahead of time.
//!
//! A large table's lookups wait on memory. General hash maps cannot prefetch, and take two to
//! four times as long over a batch.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::num::NonZeroU32;

use foldhash::fast::RandomState;
use tensorwood_base::simd::prefetch;

/// A key and its number. A key is a `tag`, and whatever `rest` it needs to be told from others.
#[derive(Clone, Debug)]
pub struct Slot<R> {
    pub tag: u64,
    pub rest: R,
    /// One more than the number, so that an empty place needs no room and no key is reserved.
    successor: NonZeroU32,
}

impl<R> Slot<R> {
    #[inline]
    pub fn number(&self) -> u32 {
        self.successor.get() - 1
    }
}

/// Linear probing, at most half full. Removal closes its gap, so nothing marks where keys were.
#[derive(Clone, Debug)]
pub struct Slots<R> {
    /// A power of two of them.
    places: Vec<Option<Slot<R>>>,
    len: usize,
    hasher: RandomState,
}

impl<R> Default for Slots<R> {
    fn default() -> Self {
        Self { places: vec![None, None, None, None], len: 0, hasher: RandomState::default() }
    }
}

impl<R> Slots<R> {
    /// The places in a cache line. Searches start at multiples of it.
    const GROUP: usize = 64 / size_of::<Option<Slot<R>>>();

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &Slot<R>> {
        self.places.iter().flatten()
    }

    /// A tag for `bytes`.
    #[inline]
    pub fn tag_of(&self, bytes: &[u8]) -> u64 {
        self.hasher.hash_one(bytes)
    }

    /// Where the search for `tag` starts. That place is on its way into the cache.
    #[inline]
    pub fn home(&self, tag: u64) -> usize {
        // One round of mixing leaves evenly spaced integers in clusters.
        let mixed = self.hasher.hash_one(tag).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let home = (mixed >> (64 - self.places.len().trailing_zeros())) as usize;
        let home = home / Self::GROUP * Self::GROUP;
        prefetch(&self.places, home);
        prefetch(&self.places, home + Self::GROUP - 1);
        home
    }

    /// Passes the other keys in the group at `home`, without a branch to mispredict.
    #[inline]
    pub fn skip(&self, home: usize, tag: u64) -> usize {
        let is_other = |place: &Option<Slot<R>>| place.as_ref().map_or(tag, |slot| slot.tag) != tag;
        let group = self.places[home..][..Self::GROUP].iter().rev();
        let others =
            group.fold(0, |others, place| select_unpredictable(is_other(place), others + 1, 0));
        (home + others) & (self.places.len() - 1)
    }

    /// The first place from `at` on that is empty, or has a key with this tag that `is_it`.
    #[inline]
    pub fn search(
        &self,
        mut at: usize,
        tag: u64,
        is_it: impl Fn(&R) -> bool,
    ) -> (usize, Option<&Slot<R>>) {
        loop {
            match &self.places[at] {
                Some(slot) if slot.tag != tag || !is_it(&slot.rest) => at = self.after(at),
                found => return (at, found.as_ref()),
            }
        }
    }

    /// The number of a key. If it is new, `make` gives its rest and a number below `u32::MAX`.
    pub fn get_or_insert(
        &mut self,
        tag: u64,
        is_it: impl Fn(&R) -> bool,
        make: impl FnOnce() -> (R, u32),
    ) -> u32 {
        let (at, found) = self.search(self.home(tag), tag, is_it);
        if let Some(slot) = found {
            return slot.number();
        }
        let (rest, number) = make();
        self.places[at] =
            Some(Slot { tag, rest, successor: NonZeroU32::MIN.saturating_add(number) });
        self.len += 1;
        if 2 * self.len > self.places.len() {
            let larger = (0..2 * self.places.len()).map(|_| None).collect();
            for slot in std::mem::replace(&mut self.places, larger).into_iter().flatten() {
                let at = self.search(self.home(slot.tag), slot.tag, |_| false).0;
                self.places[at] = Some(slot);
            }
        }
        number
    }

    /// Removes a key, and gives its number.
    pub fn remove(&mut self, tag: u64, is_it: impl Fn(&R) -> bool) -> Option<u32> {
        let mut gap = self.search(self.home(tag), tag, is_it).0;
        let removed = self.places[gap].take()?;
        self.len -= 1;
        let (mut at, mask) = (self.after(gap), self.places.len() - 1);
        while let Some(slot) = &self.places[at] {
            let passes_gap =
                at.wrapping_sub(self.home(slot.tag)) & mask >= at.wrapping_sub(gap) & mask;
            if passes_gap {
                self.places.swap(gap, at);
                gap = at;
            }
            at = self.after(at);
        }
        Some(removed.number())
    }

    #[inline]
    fn after(&self, at: usize) -> usize {
        (at + 1) & (self.places.len() - 1)
    }
}

//! A hash table whose places can be asked for ahead of time.
//!
//! A large table's lookups wait on memory. General hash maps cannot prefetch, and take two to
//! four times as long over a batch.

use std::hash::{BuildHasher, Hash};
use std::hint::select_unpredictable;

use foldhash::fast::RandomState;
use tensorwood_base::simd::prefetch;

/// A key and its number. A key is a `tag`, and whatever `rest` it needs to be told from others.
#[derive(Debug, Default)]
pub struct Slot<R> {
    pub tag: u64,
    pub rest: R,
    /// One more than the number, or 0 in an empty place, so that no key is reserved.
    successor: u32,
}

impl<R> Slot<R> {
    #[inline]
    pub fn number(&self) -> u32 {
        self.successor - 1
    }

    #[inline]
    fn is_taken(&self) -> bool {
        self.successor != 0
    }
}

/// Linear probing, at most half full. Removal closes its gap, so nothing marks where keys were.
#[derive(Debug)]
pub struct Slots<R> {
    /// A power of two of them.
    places: Vec<Slot<R>>,
    len: usize,
    hasher: RandomState,
}

impl<R: Default> Default for Slots<R> {
    fn default() -> Self {
        Self { places: Self::empty(Self::GROUP), len: 0, hasher: RandomState::default() }
    }
}

impl<R: Default> Slots<R> {
    /// The places in a cache line. Searches start at multiples of it.
    const GROUP: usize = 64 / size_of::<Slot<R>>();

    fn empty(count: usize) -> Vec<Slot<R>> {
        (0..count).map(|_| Slot::default()).collect()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &Slot<R>> {
        self.places.iter().filter(|slot| slot.is_taken())
    }

    /// A tag for `value`.
    #[inline]
    pub fn tag_of(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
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
        let is_other = |slot: &Slot<R>| slot.is_taken() & (slot.tag != tag);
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
            let slot = &self.places[at];
            if !slot.is_taken() || slot.tag == tag && is_it(&slot.rest) {
                return (at, slot.is_taken().then_some(slot));
            }
            at = self.after(at);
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
        self.places[at] = Slot { tag, rest, successor: number + 1 };
        self.len += 1;
        if 2 * self.len > self.places.len() {
            let larger = Self::empty(2 * self.places.len());
            for slot in
                std::mem::replace(&mut self.places, larger).into_iter().filter(Slot::is_taken)
            {
                let at = self.search(self.home(slot.tag), slot.tag, |_| false).0;
                self.places[at] = slot;
            }
        }
        number
    }

    /// Removes a key, and gives its number.
    pub fn remove(&mut self, tag: u64, is_it: impl Fn(&R) -> bool) -> Option<u32> {
        let mut gap = self.search(self.home(tag), tag, is_it).0;
        let removed = Some(std::mem::take(&mut self.places[gap])).filter(Slot::is_taken)?;
        self.len -= 1;
        let (mut at, mask) = (self.after(gap), self.places.len() - 1);
        while self.places[at].is_taken() {
            let slot = &self.places[at];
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

impl Slots<()> {
    /// The number of each of `tags`, or -1. Only a key that has overflowed its group costs a branch.
    pub fn find_all(&self, tags: &[i64], out: &mut [i64]) {
        /// How many keys ahead a group is asked for.
        const AHEAD: usize = 16;

        let mut homes = [0; AHEAD];
        homes.iter_mut().zip(tags).for_each(|(home, &tag)| *home = self.home(tag as u64));
        for (at, (&tag, out)) in tags.iter().zip(out).enumerate() {
            let (home, tag) = (homes[at % AHEAD], tag as u64);
            if let Some(&coming) = tags.get(at + AHEAD) {
                homes[at % AHEAD] = self.home(coming as u64);
            }
            let group = &self.places[home..][..Self::GROUP];
            let own = |slot: &Slot<()>| select_unpredictable(slot.tag == tag, slot.successor, 0);
            let mut found = group.iter().fold(0, |found, slot| found | own(slot));
            // One test, as whether a key is known cannot be predicted.
            if std::hint::black_box((found == 0) & group[Self::GROUP - 1].is_taken()) {
                found = self.search(home, tag, |()| true).1.map_or(0, |slot| slot.successor);
            }
            *out = i64::from(found) - 1;
        }
    }
}

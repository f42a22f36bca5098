//! Giving each thread its own run of a job's items.

use std::slice::IterMut;
use std::sync::Mutex;

use crate::lock;

/// A run of items for each thread. One that has finished its own takes from the ends of the others.
pub(crate) struct Shares<'a, T>(Vec<Share<'a, T>>);

/// In cache lines of its own, which stay with its thread.
#[repr(align(128))]
struct Share<'a, T>(Mutex<IterMut<'a, Option<T>>>);

impl<'a, T> Shares<'a, T> {
    pub fn new(mut items: &'a mut [Option<T>], threads: usize) -> Self {
        let share = |left| {
            let own = items.split_off_mut(..items.len().div_ceil(left)).unwrap_or_default();
            Share(Mutex::new(own.iter_mut()))
        };
        Self((1..=threads).rev().map(share).collect())
    }

    /// The next item for the thread in `seat`.
    pub fn next(&self, seat: usize) -> Option<T> {
        let own = lock(&self.0[seat].0).next();
        let mut others = self.0[seat + 1..].iter().chain(&self.0[..seat]);
        own.or_else(|| others.find_map(|share| lock(&share.0).next_back()))?.take()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_thread_takes_its_own_run_and_then_the_ends_of_the_others() {
        let mut items = Vec::from_iter((0..8).map(Some));
        let shares = super::Shares::new(&mut items, 3);
        assert_eq!(shares.next(0), Some(0));
        assert!(std::iter::from_fn(|| shares.next(1)).eq([3, 4, 5, 7, 6, 2, 1]));
    }
}

//! The threads and the SIMD level of one call.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use crate::knobs::{self, Value};
use crate::simd::Level;
use crate::{Result, interrupt, lock, pool};

/// The nanoseconds of work that pay for a worker that is asleep, and for one that is spinning.
const WORTH_WAKING: usize = 25_000;
const WORTH_SHARING: usize = 5_000;

/// Threads that a call may ask for on any machine, however few its CPUs.
const ALWAYS_ALLOWED: usize = 16;

/// How one call computes. It is made when the call starts, so the call reads its knobs once.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    threads: usize,
    level: Level,
    least_work: usize,
}

impl Cpu {
    /// Reads the knobs. `threads` outranks the `threads` knob unless it is 0.
    ///
    /// # Errors
    ///
    /// If `TENSORWOOD_THREADS` or `TENSORWOOD_SIMD` holds a bad value.
    #[inline]
    pub fn new(threads: usize) -> Result<Self> {
        thread_local! {
            /// Reading the knobs would take as long as a small tensor operation.
            static LATEST: Cell<Option<(u64, Cpu)>> = const { Cell::new(None) };
        }

        let changes = knobs::changes();
        let cpu = match LATEST.get() {
            Some((seen, cpu)) if seen == changes => cpu,
            _ => Self::from_knobs().inspect(|&cpu| LATEST.set(Some((changes, cpu))))?,
        };
        Ok(match threads {
            0 => cpu,
            asked => Self { threads: asked.min(pool::usable_cpus().max(ALWAYS_ALLOWED)), ..cpu },
        })
    }

    fn from_knobs() -> Result<Self> {
        let (Value::Integer(threads), Value::Choice(simd)) =
            (knobs::THREADS.get()?, knobs::SIMD.get()?)
        else {
            unreachable!("knobs keep their kinds")
        };
        let threads = if threads == 0 { pool::usable_cpus() } else { threads as usize };
        Ok(Self { threads, level: Level::best(&simd), least_work: WORTH_WAKING })
    }

    /// The most threads that work at once, the caller's included.
    #[inline]
    pub fn threads(self) -> usize {
        self.threads
    }

    /// The instruction set for [`dispatch!`](crate::dispatch).
    #[inline]
    pub fn level(self) -> Level {
        self.level
    }

    /// Keeps only as many threads as pay for a job that takes one about `nanoseconds`.
    #[must_use]
    #[inline]
    pub fn for_work(self, nanoseconds: usize) -> Self {
        Self { threads: (nanoseconds / self.least_work).clamp(1, self.threads), ..self }
    }

    /// For a call that makes many jobs in quick succession. Workers stay awake between them, so
    /// [`for_work`](Self::for_work) shares smaller ones.
    #[must_use]
    #[inline]
    pub fn for_many_jobs(self) -> Self {
        Self { least_work: WORTH_SHARING, ..self }
    }

    /// Runs `work` on every item. Threads take items in order as they come free.
    ///
    /// # Errors
    ///
    /// If the call is [interrupted](interrupt); some items are then left undone.
    pub fn for_each<I>(self, items: I, work: impl Fn(I::Item) + Sync) -> Result<()>
    where
        I: IntoIterator<IntoIter: Send>,
    {
        self.for_each_with(&mut vec![(); self.threads], items, |(), item| work(item))
    }

    /// As [`for_each`](Self::for_each), lending each thread one of `scratch`, which must not be
    /// empty.
    ///
    /// # Errors
    ///
    /// If the call is interrupted.
    pub fn for_each_with<S: Send, I>(
        self,
        scratch: &mut [S],
        items: I,
        work: impl Fn(&mut S, I::Item) + Sync,
    ) -> Result<()>
    where
        I: IntoIterator<IntoIter: Send>,
    {
        let mut items = items.into_iter().fuse();
        let threads =
            items.size_hint().1.unwrap_or(usize::MAX).min(self.threads).min(scratch.len());
        if threads <= 1 {
            return items.try_for_each(|item| {
                work(&mut scratch[0], item);
                interrupt::poll()
            });
        }
        let shared = Mutex::new((scratch.iter_mut(), Ok(items)));
        let lock = || lock(&shared);
        let next = || lock().1.as_mut().ok()?.next();
        pool::share(threads, &|| {
            let scratch = lock().0.next().expect("there is scratch for every thread");
            while let Some(item) = next() {
                work(scratch, item);
                if let Err(stop) = interrupt::poll() {
                    lock().1 = Err(stop);
                }
            }
        });
        shared.into_inner().unwrap_or_else(PoisonError::into_inner).1.map(drop)
    }

    /// Collects what `work` makes of each item, in the items' order.
    ///
    /// # Errors
    ///
    /// If the call is interrupted.
    pub fn map<T: Send, R: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> R + Sync,
    ) -> Result<Vec<R>> {
        let mut slots: Vec<_> = items.into_iter().map(|item| (Some(item), None)).collect();
        self.for_each(&mut slots, |(item, result)| *result = item.take().map(&work))?;
        Ok(slots.into_iter().filter_map(|(_, result)| result).collect())
    }
}

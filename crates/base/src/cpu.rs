//! The threads and the SIMD level of one call.

use std::cell::Cell;
use std::iter::once;
use std::sync::{Mutex, OnceLock};

use crate::knobs::{self, Value};
use crate::shares::Shares;
use crate::simd::Level;
use crate::{Result, interrupt, lock, pool};

/// The nanoseconds of work that pay for a worker that is asleep, and for one that is spinning.
const WORTH_WAKING: usize = 25_000;
const WORTH_SHARING: usize = 5_000;

/// Threads that a call may ask for on any machine, however few its CPUs.
const ALWAYS_ALLOWED: usize = 16;

/// The most items that are made beforehand, to be shared out.
const MOST_SHARED: usize = 1 << 16;

/// How one call computes. It is made when the call starts, so the call reads its knobs once.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    threads: usize,
    level: Level,
    least_work: usize,
    takes_turns: bool,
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
        Ok(Self {
            threads,
            level: Level::best(&simd),
            least_work: WORTH_WAKING,
            takes_turns: false,
        })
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

    /// Has threads take items in order as they come free, each made only when it is taken. That
    /// suits items that are costly to make, or that are sorted by their cost.
    #[must_use]
    #[inline]
    pub fn in_turns(self) -> Self {
        Self { takes_turns: true, ..self }
    }

    /// Runs `work` on every item. Each thread starts on its own run of them, where its caches may
    /// still hold what the last job left, and then helps the others. On work that is bound by memory,
    /// [taking turns](Self::in_turns) is up to 1.7 times slower. They do take turns on very many
    /// items, or an unknown number.
    ///
    /// # Errors
    ///
    /// If the call is [interrupted](interrupt); some items are then left undone.
    pub fn for_each<I>(self, items: I, work: impl Fn(I::Item) + Sync) -> Result<()>
    where
        I: IntoIterator<IntoIter: Send, Item: Send>,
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
        I: IntoIterator<IntoIter: Send, Item: Send>,
    {
        let mut items = items.into_iter().fuse();
        let most = items.size_hint().1.unwrap_or(usize::MAX);
        let threads = most.min(self.threads).min(scratch.len());
        if threads <= 1 {
            return items.try_for_each(|item| {
                work(&mut scratch[0], item);
                interrupt::poll()
            });
        }
        let scratch = &mut scratch[..threads];
        if self.takes_turns || most > MOST_SHARED {
            let queue = Mutex::new(items);
            return work_together(scratch, &|_| lock(&queue).next(), &work);
        }
        let mut items = Vec::from_iter(items.map(Some));
        let shares = Shares::new(&mut items, threads);
        work_together(scratch, &|seat| shares.next(seat), &work)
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

/// Has a thread for each of `scratch` work on what `next` gives for its seat. A thread gets the
/// same seat in every job, if it can.
fn work_together<S: Send, T>(
    scratch: &mut [S],
    next: &(dyn Fn(usize) -> Option<T> + Sync),
    work: &(dyn Fn(&mut S, T) + Sync),
) -> Result<()> {
    let (threads, stop) = (scratch.len(), OnceLock::new());
    let seats = Mutex::new(Vec::from_iter(scratch.iter_mut().map(Some)));
    pool::share(threads, &|usual| {
        let free = |seat: usize| Some((seat, lock(&seats).get_mut(seat)?.take()?));
        let seated = once(usual).chain((0..threads).rev()).find_map(free);
        let (seat, scratch) = seated.expect("there is a seat for every thread");
        while let Some(item) = stop.get().is_none().then(|| next(seat)).flatten() {
            work(scratch, item);
            if let Err(error) = interrupt::poll() {
                stop.get_or_init(|| error);
            }
        }
    });
    stop.into_inner().map_or(Ok(()), Err)
}

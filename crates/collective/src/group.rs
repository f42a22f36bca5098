//! The workers of one job, as one of them sees them.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard};

use bytemuck::Pod;
use tensorwood_base::{Error, Result, ensure, lock};

use crate::Invitation;
use crate::control::Control;
use crate::mesh::{Fault, Mesh};
use crate::message::Message;

/// If sending everybody all of the values takes no more bytes than this, that beats two steps.
const MOST_SENT_WHOLE: usize = 1 << 16;

thread_local! {
    static CURRENT: RefCell<Group> = const { RefCell::new(Group(None)) };
}

/// One worker's place in a job, or that of a process which works alone.
///
/// Every worker must make the same calls in the same order. A call fails if a worker dies, stalls,
/// [aborts](Self::abort) or is making another call, or if it is interrupted. Every later call then
/// fails too, on every worker, with one message that names the worker at fault.
#[derive(Clone, Default)]
pub struct Group(Option<Arc<Member>>);

struct Member {
    rank: usize,
    /// What messages call each rank.
    names: Vec<String>,
    control: Arc<Control>,
    mesh: Mutex<Mesh>,
    process: u32,
}

impl Group {
    /// A process that has joined no job. Its operations cost nothing.
    pub fn alone() -> &'static Self {
        static ALONE: Group = Group(None);
        &ALONE
    }

    /// Joins a job, and returns once all its workers have.
    ///
    /// # Errors
    ///
    /// If the tracker cannot be reached or refuses the token, or the others do not come in time.
    pub fn join(invitation: &Invitation) -> Result<Self> {
        let (control, streams) = crate::join::join(invitation)?;
        let (rank, peers) = control.roll.get().expect("the roll has come");
        let names = peers.iter().enumerate().map(|(rank, peer)| peer.name(rank)).collect();
        let (rank, mesh) = (*rank, Mutex::new(Mesh::new(streams, invitation.timeout)));
        Ok(Self(Some(Arc::new(Member { rank, names, control, mesh, process: std::process::id() }))))
    }

    /// The group that this thread trains with. In the child of a `fork` it is alone.
    pub fn current() -> Self {
        let member = CURRENT.try_with(|current| current.borrow().0.clone()).ok().flatten();
        Self(member.filter(|member| member.process == std::process::id()))
    }

    /// Joins a job as this thread's [`current`](Self::current) group.
    ///
    /// # Errors
    ///
    /// As [`join`](Self::join), or if the thread is in a job already.
    pub fn enter(invitation: &Invitation) -> Result<()> {
        ensure!(
            !Self::current().has_joined(),
            "this thread is in a job already; finalize that first"
        );
        Self::join(invitation).map(|group| CURRENT.set(group))
    }

    /// [Leaves](Self::leave) this thread's job, if it is in one.
    pub fn exit() {
        _ = Self::current().leave();
        CURRENT.take();
    }

    /// Says that this worker is done. Without that, the job takes it to have died.
    ///
    /// # Errors
    ///
    /// If the job has failed.
    pub fn leave(self) -> Result<()> {
        let outcome = self.check();
        if let Some(member) = &self.0 {
            member.control.leave();
            member.mesh().close();
        }
        outcome
    }

    /// Ends the job because this worker cannot go on.
    pub fn abort(&self, reason: impl Display) {
        if let Some(member) = &self.0 {
            member.fail(format!("{} failed: {reason}", member.names[member.rank]));
        }
    }

    /// Runs `work`, which the others are doing too. If it fails, so does the job, since they cannot
    /// go on without this worker.
    ///
    /// # Errors
    ///
    /// Those of `work`, or if the job has failed.
    pub fn together<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.check().and_then(|()| work()).inspect_err(|error| self.abort(error))
    }

    fn check(&self) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |member| member.control.check())
    }

    /// Whether it is in a job, even as the only worker.
    pub fn has_joined(&self) -> bool {
        self.0.is_some()
    }

    /// Whether there is no other worker.
    pub fn is_alone(&self) -> bool {
        self.size() == 1
    }

    /// This worker's number, counted from 0.
    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |member| member.rank)
    }

    /// The number of workers.
    pub fn size(&self) -> usize {
        self.0.as_ref().map_or(1, |member| member.names.len())
    }

    /// What messages call the worker of this rank.
    pub fn name(&self, rank: usize) -> &str {
        self.0.as_ref().map_or("this process", |member| &member.names[rank])
    }

    /// The bytes that this worker has sent to the others.
    pub fn bytes_sent(&self) -> u64 {
        self.0.as_ref().map_or(0, |member| member.mesh().bytes_sent)
    }

    /// Has the tracker print a line. Returns false if there is none.
    pub fn print(&self, text: &str) -> bool {
        self.0.as_ref().map(|member| member.control.send(&Message::Print(text.into()))).is_some()
    }

    fn member(&self) -> Option<&Member> {
        self.0.as_deref().filter(|_| !self.is_alone())
    }

    /// Gives each rank what `outgoing` has for it. Returns what each had for this one.
    ///
    /// # Errors
    ///
    /// If the job fails.
    #[track_caller]
    pub fn exchange<'a, T: Pod>(&self, outgoing: impl Fn(usize) -> &'a [T]) -> Result<Vec<Vec<T>>> {
        let own = || outgoing(self.rank()).to_vec();
        let Some(member) = self.member() else { return Ok(vec![own()]) };
        let mesh =
            member.exchange(purpose::<T>(0), &|rank| bytemuck::cast_slice(outgoing(rank)))?;
        Ok(mesh
            .received()
            .map(|bytes| bytes.map_or_else(own, |bytes| read(bytes).collect()))
            .collect())
    }

    /// Every worker's `values`, by rank.
    ///
    /// # Errors
    ///
    /// If the job fails.
    #[track_caller]
    pub fn gather<T: Pod>(&self, values: &[T]) -> Result<Vec<Vec<T>>> {
        self.exchange(|_| values)
    }

    /// Replaces `values` with those of the worker `root`, which has as many.
    ///
    /// # Errors
    ///
    /// If there is no such worker, or the job fails.
    #[track_caller]
    pub fn broadcast(&self, values: &mut [u8], root: usize) -> Result<()> {
        let size = self.size();
        ensure!(
            root < size,
            "there is no worker {root} to broadcast from; the last is {}",
            size - 1
        );
        let Some(member) = self.member() else { return Ok(()) };
        let given = if root == member.rank { &*values } else { &[] };
        let mesh = member.exchange(purpose::<u8>(values.len() * size + root), &|_| given)?;
        mesh.received().nth(root).flatten().inspect(|bytes| values.copy_from_slice(bytes));
        Ok(())
    }

    /// Replaces each of `values` with what `combine`, which must be commutative, makes of it and its
    /// twins on the other workers. All get the same bits. Each sends under twice the values.
    ///
    /// # Errors
    ///
    /// If the job fails.
    #[track_caller]
    pub fn reduce<T: Pod>(&self, values: &mut [T], combine: impl Fn(T, T) -> T) -> Result<()> {
        let Some(member) = self.member() else { return Ok(()) };
        let (size, count, purpose) = (self.size(), values.len(), purpose::<T>(values.len()));
        let add = |totals: &mut [T], bytes: &[u8]| {
            totals.iter_mut().zip(read(bytes)).for_each(|(total, x)| *total = combine(*total, x));
        };
        if size == 2 {
            let mesh = member.exchange(purpose, &|_| bytemuck::cast_slice(values))?;
            mesh.received().flatten().for_each(|bytes| add(values, bytes));
        } else if size * size_of_val(values) <= MOST_SENT_WHOLE {
            let own = bytemuck::cast_slice(values).to_vec();
            let mesh = member.exchange(purpose, &|_| &own)?;
            let mut all = mesh.received().map(|bytes| bytes.unwrap_or(&own));
            all.next().inspect(|first| bytemuck::cast_slice_mut(values).copy_from_slice(first));
            all.for_each(|bytes| add(values, bytes));
        } else {
            // Each worker totals its own share, and then hands that round.
            let share = |rank: usize| rank * count / size..(rank + 1) * count / size;
            let own = share(member.rank);
            let mesh =
                member.exchange(purpose, &|rank| bytemuck::cast_slice(&values[share(rank)]))?;
            mesh.received().flatten().for_each(|bytes| add(&mut values[own.clone()], bytes));
            drop(mesh);
            let mesh = member.exchange(purpose, &|_| bytemuck::cast_slice(&values[own.clone()]))?;
            for (rank, bytes) in mesh.received().enumerate() {
                let place = bytemuck::cast_slice_mut(&mut values[share(rank)]);
                bytes.inspect(|bytes| place.copy_from_slice(bytes));
            }
        }
        Ok(())
    }

    /// As [`reduce`](Self::reduce), for the values of several runs.
    ///
    /// # Errors
    ///
    /// If the job fails.
    #[track_caller]
    pub fn reduce_runs<T: Pod>(
        &self,
        runs: &mut [Vec<T>],
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        /// Runs are joined up to this size, which is large for a message and small for a cache.
        const BYTES_AT_ONCE: usize = 1 << 18;

        let (mut rest, mut joined) = (if self.is_alone() { &mut [] } else { runs }, Vec::new());
        while !rest.is_empty() {
            joined.clear();
            let mut count = 0;
            while count < rest.len() && size_of_val(&joined[..]) < BYTES_AT_ONCE * self.size() {
                joined.extend_from_slice(&rest[count]);
                count += 1;
            }
            self.reduce(&mut joined, &combine)?;
            let mut start = 0;
            for run in rest.split_off_mut(..count).unwrap_or_default() {
                let end = start + run.len();
                run.copy_from_slice(&joined[std::mem::replace(&mut start, end)..end]);
            }
        }
        Ok(())
    }

    /// The total of the workers' counts.
    ///
    /// # Errors
    ///
    /// If the job fails.
    #[track_caller]
    pub fn sum(&self, count: usize) -> Result<usize> {
        let mut total = [count];
        self.reduce(&mut total, usize::saturating_add).map(|()| total[0])
    }

    /// The total of the counts of the workers before this one, and that of all.
    ///
    /// # Errors
    ///
    /// If the job fails.
    #[track_caller]
    pub fn sum_before(&self, count: usize) -> Result<(usize, usize)> {
        let counts = self.gather(&[count])?.concat();
        Ok((counts[..self.rank()].iter().sum(), counts.iter().sum()))
    }

    /// Whether it is true on any worker.
    ///
    /// # Errors
    ///
    /// If the job fails.
    #[track_caller]
    pub fn any(&self, is_true: bool) -> Result<bool> {
        Ok(self.sum(is_true.into())? > 0)
    }
}

/// What tells one call from another: where it is made, its type and a detail.
#[track_caller]
fn purpose<T>(detail: usize) -> u64 {
    let line = u64::from(Location::caller().line());
    (detail as u64) << 24 ^ (size_of::<T>() as u64) << 16 ^ line
}

fn read<T: Pod>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

impl Member {
    fn mesh(&self) -> MutexGuard<'_, Mesh> {
        lock(&self.mesh)
    }

    fn fail(&self, reason: String) -> Error {
        self.control.report(&Message::Fail(reason.clone()), reason)
    }

    /// Returns the mesh, which holds what has come.
    fn exchange<'a>(
        &self,
        purpose: u64,
        outgoing: &dyn Fn(usize) -> &'a [u8],
    ) -> Result<MutexGuard<'_, Mesh>> {
        let (mut mesh, this) = (self.mesh(), &self.names[self.rank]);
        self.control.check()?;
        let Err(fault) = mesh.exchange(&self.control, purpose, outgoing) else { return Ok(mesh) };
        Err(match fault {
            Fault::Lost(rank) => {
                self.control.report(&Message::Lost(rank), format!("{} has died", self.names[rank]))
            }
            Fault::Stalled(ranks) => {
                let names: Vec<_> = ranks.into_iter().map(|rank| &*self.names[rank]).collect();
                self.fail(format!(
                    "{} has stalled: the others waited {:?} for it; if it only needs longer, raise \
                     the time-out",
                    names.join(" or "),
                    mesh.timeout()
                ))
            }
            Fault::Astray(rank) => self.fail(format!(
                "{} and {this} are out of step; all workers must make the same calls in the same \
                 order, with the same parameters",
                self.names[rank]
            )),
            Fault::Other(error) => {
                self.fail(format!("{this} failed: {error}"));
                error
            }
        })
    }
}

impl Default for &Group {
    fn default() -> Self {
        Group::alone()
    }
}

/// Two are equal if they are the same worker of the same job, or both in none.
impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Group(rank {} of {})", self.rank(), self.size())
    }
}

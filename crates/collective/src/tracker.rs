//! The process that introduces workers, and watches over them.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tensorwood_base::{Result, ensure, error, interrupt};

use crate::door::{Door, new_token};
use crate::message::{Line, Message, Peer};
use crate::wait::{Stopwatch, TICK};
use crate::{DEFAULT_TIMEOUT, Invitation};

/// What decides the workers' ranks. Digits count as numbers, so that task 10 follows task 9.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Their addresses, and on one host their tasks.
    Host,
    /// Their [tasks](Invitation::task).
    Task,
}

/// What a tracker is to expect.
#[derive(Clone, Debug)]
pub struct Job {
    /// How many workers there are.
    pub workers: usize,
    /// The one address to listen at.
    pub host: String,
    /// The port there; 0 for any.
    pub port: u16,
    /// What decides their ranks.
    pub order: Order,
    /// Their tasks, if those are known. They then give the ranks, and name any who do not come.
    pub tasks: Vec<String>,
    /// How long they have to come.
    pub timeout: Duration,
}

impl Job {
    /// A job for this many workers on this machine's loopback.
    pub fn new(workers: usize) -> Self {
        let (host, tasks) = ("127.0.0.1".into(), Vec::new());
        Self { workers, host, port: 0, order: Order::Task, tasks, timeout: DEFAULT_TIMEOUT }
    }

    /// The job that the arguments of XGBoost's tracker describe, where a time-out of 0 seconds is
    /// the usual one.
    pub fn from_arguments(
        workers: usize,
        host: Option<String>,
        port: u16,
        order: Order,
        seconds: u32,
    ) -> Self {
        let usual = Self::new(workers);
        let timeout =
            if seconds == 0 { usual.timeout } else { Duration::from_secs(seconds.into()) };
        let host = host.filter(|host| !host.is_empty()).unwrap_or(usual.host);
        Self { workers, host, port, order, tasks: Vec::new(), timeout }
    }
}

/// Serves one job from a thread of its own. Dropping it ends the job.
#[derive(Debug)]
pub struct Tracker {
    invitation: Invitation,
    /// Nothing once every worker has left, or why the job failed.
    outcome: Arc<OnceLock<Option<String>>>,
    thread: Option<JoinHandle<()>>,
    process: u32,
}

impl Tracker {
    /// Draws the job's token, and starts to listen.
    ///
    /// # Errors
    ///
    /// If the job has no worker, or the address cannot be had.
    pub fn start(job: Job) -> Result<Self> {
        ensure!(job.workers > 0, "a job needs 1 or more workers");
        let (token, outcome) = (new_token()?, Arc::new(OnceLock::new()));
        let (door, address) = Door::open(&job.host, job.port, &token)?;
        let invitation = Invitation::new(address.ip().to_string(), address.port(), token);
        let mut desk = Desk { job, door, workers: Vec::new(), outcome: outcome.clone() };
        let thread = thread::Builder::new().name("tensorwood-tracker".into());
        let thread = thread.spawn(move || desk.serve());
        let thread = thread.map_err(|cause| error!("cannot start the tracker: {cause}"))?;
        Ok(Self { invitation, outcome, thread: Some(thread), process: std::process::id() })
    }

    /// What to give each worker.
    pub fn invitation(&self) -> Invitation {
        self.invitation.clone()
    }

    /// Why the job has failed, if it has.
    pub fn failure(&self) -> Option<&str> {
        self.outcome.get()?.as_deref()
    }

    /// Ends the job for this reason, unless it has ended.
    pub fn abort(&self, reason: &str) {
        self.outcome.get_or_init(|| Some(reason.into()));
    }

    /// Returns once every worker has left.
    ///
    /// # Errors
    ///
    /// If the job fails, `timeout` passes first, or the call is interrupted.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        let mut waited = Stopwatch::start();
        while self.outcome.get().is_none() {
            if let Some(timeout) = timeout.filter(|&timeout| waited.read() > timeout) {
                return Err(error!("Timeout: the job has not ended within {timeout:?}"));
            }
            interrupt::poll()?;
            thread::sleep(TICK / 5);
        }
        self.failure().map_or(Ok(()), |reason| Err(error!("{reason}")))
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.abort("the tracker was stopped before the job ended");
        // The child of a `fork` has no such thread.
        match self.thread.take() {
            Some(thread) if self.process == std::process::id() => drop(thread.join()),
            thread => std::mem::forget(thread),
        }
    }
}

struct Worker {
    peer: Peer,
    line: Line,
    has_left: bool,
    silent_for: Stopwatch,
    longest_silence: Duration,
}

/// The tracker's thread. Its methods fail with the reason why the job does.
struct Desk {
    job: Job,
    door: Door,
    /// By rank, once all have come.
    workers: Vec<Worker>,
    outcome: Arc<OnceLock<Option<String>>>,
}

impl Desk {
    fn serve(&mut self) {
        let mut waited = Stopwatch::start();
        while self.outcome.get().is_none() {
            if let Err(reason) = self.step(waited.read()) {
                self.outcome.get_or_init(|| Some(reason));
            } else if self.is_complete() && self.workers.iter().all(|worker| worker.has_left) {
                self.outcome.get_or_init(|| None);
            } else {
                let mut watch = self.door.watch();
                let present = self.workers.iter().filter(|worker| !worker.has_left);
                present.for_each(|worker| watch.add(&worker.line.stream, true, false));
                watch.wait();
            }
        }
        if let Some(Some(reason)) = self.outcome.get() {
            for worker in &mut self.workers {
                // Closing with bytes unread would reset the connection, and lose the reason.
                while let Ok(Some(_)) = worker.line.receive() {}
                _ = worker.line.send(&Message::Fail(reason.clone()));
            }
        }
    }

    fn is_complete(&self) -> bool {
        self.workers.len() == self.job.workers
    }

    fn step(&mut self, waited: Duration) -> Result<(), String> {
        for (line, message) in self.door.admit() {
            if let Message::Arrive(peer, longest_silence) = message {
                let silent_for = Stopwatch::start();
                self.welcome(Worker { peer, line, has_left: false, silent_for, longest_silence });
            }
        }
        if !self.is_complete() && waited > self.job.timeout {
            return Err(self.absentees());
        }
        (0..self.workers.len()).try_for_each(|rank| self.listen_to(rank))
    }

    fn welcome(&mut self, mut worker: Worker) {
        if self.is_complete() {
            let reason = format!("the job already has all its {} workers", self.job.workers);
            _ = worker.line.send(&Message::Fail(reason));
            return;
        }
        self.workers.push(worker);
        if !self.is_complete() {
            return;
        }
        let Job { order, tasks, .. } = &self.job;
        self.workers.sort_by_cached_key(|Worker { peer, .. }| {
            let listed = tasks.iter().position(|task| *task == peer.task);
            let host = Some(peer.address).filter(|_| *order == Order::Host);
            (listed, host.as_ref().map(SocketAddr::ip), natural(&peer.task))
        });
        let peers: Vec<_> = self.workers.iter().map(|worker| worker.peer.clone()).collect();
        for (rank, worker) in self.workers.iter_mut().enumerate() {
            // One that has gone is found out when it is next listened to.
            _ = worker.line.send(&Message::Roll(rank, peers.clone()));
        }
    }

    fn absentees(&self) -> String {
        let Job { workers, tasks, timeout, .. } = &self.job;
        let has_come = |task: &&String| self.workers.iter().any(|w| w.peer.task == **task);
        let absent: Vec<_> = tasks.iter().filter(|task| !has_come(task)).cloned().collect();
        let names =
            if absent.is_empty() { String::new() } else { format!("; not {}", absent.join(", ")) };
        format!("only {} of {workers} workers joined within {timeout:?}{names}", self.workers.len())
    }

    fn name(&self, rank: usize) -> String {
        let peer = &self.workers[rank].peer;
        if self.is_complete() {
            peer.name(rank)
        } else {
            format!("a worker that waited for the others ({} at {})", peer.task, peer.address)
        }
    }

    fn listen_to(&mut self, rank: usize) -> Result<(), String> {
        while !self.workers[rank].has_left {
            let worker = &mut self.workers[rank];
            let message = match worker.line.receive() {
                Ok(Some(message)) => message,
                Ok(None) if worker.silent_for.read() <= worker.longest_silence => break,
                Ok(None) => {
                    let silence = worker.longest_silence;
                    return Err(format!("{} has stalled: silent for {silence:?}", self.name(rank)));
                }
                Err(_) => return Err(format!("{} has died", self.name(rank))),
            };
            worker.silent_for = Stopwatch::start();
            match message {
                Message::Print(text) => _ = writeln!(std::io::stdout(), "{text}"),
                Message::Fail(reason) => return Err(reason),
                Message::Leave => {
                    worker.has_left = true;
                    _ = worker.line.send(&Message::Leave);
                }
                Message::Lost(other) if let Some(lost) = self.workers.get(other) => {
                    let [lost_name, name] = [other, rank].map(|rank| self.name(rank));
                    return Err(if lost.has_left {
                        format!("{lost_name} left while the others were still at work")
                    } else {
                        format!("{lost_name} has died, or {name} cannot reach it")
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// A key under which runs of digits sort as numbers.
fn natural(text: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.into()))
        .collect()
}

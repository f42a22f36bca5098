//! A worker's line to the tracker: signs of life one way, and the verdict the other.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use tensorwood_base::{Error, Result, error, lock};

use crate::message::{Line, Message, Peer};
use crate::wait::{Stopwatch, TICK};

/// A process that shows no sign of life for this long has stalled, whatever the time-out.
pub(crate) const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const BEAT_EVERY: Duration = Duration::from_millis(200);

/// How long the tracker has to answer.
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);

pub(crate) struct Control {
    line: Mutex<Line>,
    /// This worker's rank, and everybody.
    pub roll: OnceLock<(usize, Vec<Peer>)>,
    /// Why this worker's part in the job is over. Nothing if it has left.
    end: OnceLock<Option<String>>,
}

impl Control {
    /// Attends to `line` from a thread of its own, until the job ends or this is dropped.
    pub fn start(line: Line) -> Result<Arc<Self>> {
        let (roll, end) = Default::default();
        let control = Arc::new(Self { line: Mutex::new(line), roll, end });
        let weak = Arc::downgrade(&control);
        let thread = thread::Builder::new().name("tensorwood-worker".into());
        thread.spawn(move || attend(&weak)).map_err(|cause| error!("cannot join: {cause}"))?;
        Ok(control)
    }

    fn line(&self) -> MutexGuard<'_, Line> {
        lock(&self.line)
    }

    /// A line that has broken is found out by reading.
    pub fn send(&self, message: &Message) {
        _ = self.line().send(message);
    }

    /// Fails if the job is over.
    pub fn check(&self) -> Result<()> {
        match self.end.get() {
            None => Ok(()),
            Some(None) => Err(error!("this worker has left its job")),
            Some(Some(reason)) => Err(error!("{reason}")),
        }
    }

    /// Tells the tracker of a fault, and returns its verdict. The first fault that it hears of is
    /// the cause of any others, so every worker gets the same. `own` stands in for no answer.
    pub fn report(&self, message: &Message, own: String) -> Error {
        self.conclude(message, Some(own));
        self.check().expect_err("the job is over")
    }

    /// Says that this worker is done. It returns once the tracker knows, so that the others cannot
    /// take the closing of its connections for a death.
    pub fn leave(&self) {
        self.conclude(&Message::Leave, None);
    }

    fn conclude(&self, message: &Message, unanswered: Option<String>) {
        if self.end.get().is_none() {
            self.send(message);
        }
        let mut waited = Stopwatch::start();
        while self.end.get().is_none() && waited.read() < TIME_TO_ANSWER {
            thread::sleep(TICK / 50);
        }
        self.end.get_or_init(|| unanswered);
    }

    fn listen(&self) {
        let mut line = self.line();
        let end = loop {
            match line.receive() {
                Ok(None) => return,
                Ok(Some(Message::Roll(rank, peers))) => _ = self.roll.set((rank, peers)),
                Ok(Some(Message::Fail(reason))) => break Some(reason),
                Ok(Some(Message::Leave)) => break None,
                Ok(Some(_)) => {}
                // The tracker says nothing to a stranger.
                Err(_) if self.roll.get().is_none() => break Some(crate::door::REFUSAL.into()),
                Err(_) => break Some("the job's tracker has gone".into()),
            }
        };
        self.end.get_or_init(|| end);
    }
}

fn attend(control: &Weak<Control>) {
    let mut since_beat = Stopwatch::start();
    while let Some(control) = control.upgrade().filter(|control| control.end.get().is_none()) {
        let watch = control.line().watch();
        watch.wait();
        control.listen();
        if since_beat.read() >= BEAT_EVERY {
            control.send(&Message::Beat);
            since_beat = Stopwatch::start();
        }
    }
}

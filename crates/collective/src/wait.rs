//! Waiting for sockets, but not for ever.

use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

/// How often a wait looks up to see whether it should end.
pub(crate) const TICK: Duration = Duration::from_millis(50);

/// The time spent waiting. A stretch in which this process did not run counts for little, so that
/// a machine that wakes from sleep does not blame everybody else.
pub(crate) struct Stopwatch {
    read_at: Instant,
    elapsed: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { read_at: Instant::now(), elapsed: Duration::ZERO }
    }

    /// It must be read every few ticks.
    pub fn read(&mut self) -> Duration {
        let now = Instant::now();
        self.elapsed += (now - self.read_at).min(10 * TICK);
        self.read_at = now;
        self.elapsed
    }
}

/// Sockets to wait for.
#[derive(Default)]
pub(crate) struct Watch(Vec<libc::pollfd>);

impl Watch {
    pub fn add(&mut self, socket: &impl AsRawFd, reads: bool, writes: bool) {
        let events = if reads { libc::POLLIN } else { 0 } | if writes { libc::POLLOUT } else { 0 };
        self.0.push(libc::pollfd { fd: socket.as_raw_fd(), events, revents: 0 });
    }

    /// Returns once a socket is ready, a signal comes or a tick has passed.
    #[expect(unsafe_code, reason = "the boundary with the kernel")]
    pub fn wait(mut self) {
        // SAFETY: the pointer and the length are those of a live vector.
        unsafe { libc::poll(self.0.as_mut_ptr(), self.0.len() as _, TICK.as_millis() as _) };
    }
}

/// Whether a call on a socket that does not block only has to be made again.
pub(crate) fn is_not_ready(cause: &std::io::Error) -> bool {
    matches!(cause.kind(), std::io::ErrorKind::WouldBlock | std::io::ErrorKind::Interrupted)
}

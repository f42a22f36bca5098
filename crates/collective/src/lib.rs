//! Processes that compute together.
//!
//! A [`Tracker`] introduces the workers of one job to each other, and decides who is to blame if
//! the job fails. Each worker [joins](Group::join) a [`Group`], in which it has a connection to
//! every other. Nobody is let in without the job's random token, but nothing is encrypted.
//!
//! ```
//! use tensorwood_collective::{Group, Job, Tracker};
//!
//! let tracker = Tracker::start(Job::new(3))?;
//! let work = || {
//!     let group = Group::join(&tracker.invitation())?;
//!     let total = group.sum(group.rank() + 1)?;
//!     group.leave().map(|()| total)
//! };
//! let totals = std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(work)).map(|t| t.join()));
//! assert!(totals.into_iter().all(|total| matches!(total, Ok(Ok(6)))));
//! tracker.wait(None)?;
//! # Ok::<(), tensorwood_base::Error>(())
//! ```

mod control;
mod door;
mod group;
mod invitation;
mod join;
mod mesh;
mod message;
mod operation;
mod tracker;
mod wait;

pub use group::Group;
pub use invitation::{DEFAULT_TIMEOUT, Invitation};
pub use operation::Operation;
pub use tracker::{Job, Order, Tracker};

/// The name of this machine.
///
/// # Errors
///
/// If the system does not tell.
#[expect(unsafe_code, reason = "the boundary with the kernel")]
pub fn machine_name() -> tensorwood_base::Result<String> {
    let mut name = [0_u8; 256];
    // SAFETY: it writes no more than the length that it is given.
    let status = unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    let cause = std::io::Error::last_os_error();
    tensorwood_base::ensure!(status == 0, "cannot tell this machine's name: {cause}");
    Ok(String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into())
}

//! The tracker and the communicator, which train one model in several processes.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tensorwood::collective::{self, Group, Invitation, Job, Operation, Order, Tracker};
use tensorwood::{Result, ensure};

use crate::argument::{Text, null, place, slice};
use crate::call::{guard, last_error, log};
use crate::global;

/// A tracker.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct TrackerHandle(*mut c_void);

impl TrackerHandle {
    /// The handle's own reference.
    fn borrow(self) -> Result<ManuallyDrop<Arc<Tracker>>> {
        ensure!(!self.0.is_null(), "{}", null("handle"));
        // SAFETY: a live handle came from `Arc::into_raw`, and its count is left as it is.
        Ok(ManuallyDrop::new(unsafe { Arc::from_raw(self.0.cast()) }))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TrackerOptions {
    dmlc_communicator: Option<String>,
    n_workers: usize,
    host: Option<String>,
    port: Option<u16>,
    sortby: Option<u8>,
    timeout: Option<u32>,
}

/// Makes a tracker, which listens at once. `config` has `n_workers`, and may have `host` (by
/// default the loopback), `port`, `sortby` (0 ranks workers by host, 1 by `dmlc_task_id`) and
/// `timeout`, the seconds that the workers have to join.
#[unsafe(no_mangle)]
pub extern "C" fn XGTrackerCreate(config: Text, handle: Option<&mut TrackerHandle>) -> c_int {
    guard(|| {
        let (handle, options) = (place(handle, "handle")?, config.json("config")?);
        let TrackerOptions { dmlc_communicator, n_workers, host, port, sortby, timeout } = options;
        Invitation::from_arguments(
            dmlc_communicator.map(|kind| ("dmlc_communicator".into(), kind)),
        )?;
        let order = if sortby == Some(1) { Order::Task } else { Order::Host };
        let job =
            Job::from_arguments(n_workers, host, port.unwrap_or(0), order, timeout.unwrap_or(0));
        *handle = TrackerHandle(Arc::into_raw(Arc::new(Tracker::start(job)?)).cast_mut().cast());
        Ok(())
    })
}

/// What each worker must pass to `XGCommunicatorInit`, as JSON: `dmlc_tracker_uri`,
/// `dmlc_tracker_port` and the job's secret, `dmlc_token`.
#[unsafe(no_mangle)]
pub extern "C" fn XGTrackerWorkerArgs(
    handle: TrackerHandle,
    args: Option<&mut *const c_char>,
) -> c_int {
    guard(|| {
        let Invitation { host, port, token, .. } = handle.borrow()?.invitation();
        let all = json!({"dmlc_tracker_uri": host, "dmlc_tracker_port": port, "dmlc_token": token});
        *place(args, "args")? = global::keep_text(&all.to_string())?;
        Ok(())
    })
}

/// Only checks the handle, since a tracker runs from when it is made.
#[unsafe(no_mangle)]
pub extern "C" fn XGTrackerRun(handle: TrackerHandle, _config: Text) -> c_int {
    guard(|| handle.borrow().map(drop))
}

/// Returns once every worker has finalized. It fails if the job does, or after the `timeout` in
/// `config`, in seconds.
#[unsafe(no_mangle)]
pub extern "C" fn XGTrackerWaitFor(handle: TrackerHandle, config: Text) -> c_int {
    guard(|| {
        // Another thread may free the handle meanwhile, to end the wait.
        let tracker = Arc::clone(&*handle.borrow()?);
        let seconds = config.json::<TrackerOptions>("config")?.timeout.filter(|&s| s > 0);
        tracker.wait(seconds.map(|seconds| Duration::from_secs(seconds.into())))
    })
}

/// Frees a tracker, and ends its job if that is still running.
#[unsafe(no_mangle)]
pub extern "C" fn XGTrackerFree(handle: TrackerHandle) -> c_int {
    guard(|| {
        ManuallyDrop::into_inner(handle.borrow()?)
            .abort("the tracker was freed before the job ended");
        Ok(())
    })
}

/// Makes this thread a worker, and returns once all have come. `config` has the tracker's
/// arguments, and may have `dmlc_task_id`, `dmlc_timeout` in seconds, `dmlc_retry`,
/// `dmlc_worker_host` and `dmlc_worker_port`. If it names no tracker, the thread works alone.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorInit(config: Text) -> c_int {
    guard(|| {
        let given = config.json::<BTreeMap<String, Value>>("config")?.into_iter();
        let arguments = given.filter_map(|(name, value)| match value {
            Value::Null => None,
            Value::String(text) => Some((name, text)),
            other => Some((name, other.to_string())),
        });
        Invitation::from_arguments(arguments)?.iter().try_for_each(Group::enter)
    })
}

/// Leaves the job.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorFinalize() -> c_int {
    Group::exit();
    0
}

/// Returns this worker's rank; 0 outside a job.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorGetRank() -> c_int {
    Group::current().rank() as c_int
}

/// Returns the number of workers; 1 outside a job.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorGetWorldSize() -> c_int {
    Group::current().size() as c_int
}

/// Returns 1 if this thread is in a job, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorIsDistributed() -> c_int {
    Group::current().has_joined().into()
}

/// Has the tracker print `message`, or outside a job logs it.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorPrint(message: Text) -> c_int {
    guard(|| {
        let message = message.get("message")?;
        if !Group::current().print(message) {
            log(message);
        }
        Ok(())
    })
}

/// This machine's name.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorGetProcessorName(name_str: Option<&mut *const c_char>) -> c_int {
    guard(|| {
        *place(name_str, "name_str")? = global::keep_text(&collective::machine_name()?)?;
        Ok(())
    })
}

/// Lets `work` change a copy of the buffer. What is unchanged is not written back, since a caller
/// may lend memory that must not be written.
///
/// # Safety
///
/// `buffer` must be null, or have `size` bytes.
unsafe fn change(
    buffer: *mut c_void,
    size: usize,
    work: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<()> {
    // SAFETY: as the caller promises.
    let given = unsafe { slice(buffer.cast::<u8>(), size as u64, "send_receive_buffer") }?;
    let mut bytes = given.to_vec();
    work(&mut bytes)?;
    if bytes != given {
        // SAFETY: the buffer is not null, has this length and is no longer borrowed.
        unsafe { buffer.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), size) };
    }
    Ok(())
}

/// Gives every worker the `size` bytes of the worker `root`.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorBroadcast(
    send_receive_buffer: *mut c_void,
    size: usize,
    root: c_int,
) -> c_int {
    guard(|| {
        ensure!(root >= 0, "there is no worker {root} to broadcast from");
        let broadcast = |bytes: &mut [u8]| Group::current().broadcast(bytes, root as usize);
        // SAFETY: the caller vouches for the buffer.
        unsafe { change(send_receive_buffer, size, broadcast) }
    })
}

/// Combines `count` numbers with their twins on the other workers. `data_type` is 1 or 2 for floats
/// of 32 or 64 bits, 4 to 7 for signed integers of 8 to 64 bits, and 8 to 11 for unsigned ones.
/// `op` is 0 to 5: maximum, minimum, sum, and for integers bitwise and, or and exclusive or.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorAllreduce(
    send_receive_buffer: *mut c_void,
    count: usize,
    data_type: c_int,
    op: c_int,
) -> c_int {
    guard(|| {
        let operation = Operation::new(data_type, op)?;
        let reduce = |bytes: &mut [u8]| operation.apply(&Group::current(), bytes);
        // SAFETY: the caller vouches for the buffer.
        unsafe { change(send_receive_buffer, count.saturating_mul(operation.width()), reduce) }
    })
}

/// Ends the job, telling the other workers this thread's last error.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorSignalError() -> c_int {
    let reason = last_error();
    Group::current().abort(if reason.is_empty() { "it signalled an error" } else { &reason });
    0
}

//! Distributed training's functions, which answer for a single process.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;

use serde::Deserialize;
use tensorwood::{bail, ensure, error};

use crate::argument::{Text, place};
use crate::call::{guard, log};
use crate::global;

/// A tracker. None can be made yet.
pub type TrackerHandle = *mut c_void;

#[derive(Deserialize)]
struct Peers {
    dmlc_communicator: Option<String>,
    dmlc_tracker_uri: Option<String>,
}

fn unsupported() -> c_int {
    guard(|| bail!("training across processes is not supported yet; train in one process"))
}

/// Not supported yet.
#[unsafe(no_mangle)]
pub extern "C" fn XGTrackerCreate(_config: Text, _handle: *mut TrackerHandle) -> c_int {
    unsupported()
}

/// Not supported yet.
#[unsafe(no_mangle)]
pub extern "C" fn XGTrackerWorkerArgs(_handle: TrackerHandle, _args: *mut *const c_char) -> c_int {
    unsupported()
}

/// Not supported yet.
#[unsafe(no_mangle)]
pub extern "C" fn XGTrackerRun(_handle: TrackerHandle, _config: Text) -> c_int {
    unsupported()
}

/// Not supported yet.
#[unsafe(no_mangle)]
pub extern "C" fn XGTrackerWaitFor(_handle: TrackerHandle, _config: Text) -> c_int {
    unsupported()
}

/// Not supported yet.
#[unsafe(no_mangle)]
pub extern "C" fn XGTrackerFree(_handle: TrackerHandle) -> c_int {
    unsupported()
}

/// Starts a group of this process alone. A `config` that names other processes is refused.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorInit(config: Text) -> c_int {
    let mut is_alone = true;
    let status = guard(|| {
        let peers: Peers = config.json("config")?;
        is_alone = peers.dmlc_tracker_uri.is_none_or(|uri| uri.is_empty())
            && peers.dmlc_communicator.is_none_or(|kind| kind == "rabit");
        Ok(())
    });
    if is_alone { status } else { unsupported() }
}

/// Ends the group.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorFinalize() -> c_int {
    0
}

/// Returns this process's rank, 0.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorGetRank() -> c_int {
    0
}

/// Returns the number of processes, 1.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorGetWorldSize() -> c_int {
    1
}

/// Returns 0, for no.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorIsDistributed() -> c_int {
    0
}

/// Logs `message`.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorPrint(message: Text) -> c_int {
    guard(|| message.get("message").map(log))
}

/// This machine's name.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorGetProcessorName(name_str: Option<&mut *const c_char>) -> c_int {
    guard(|| {
        let mut name = [0_u8; 257];
        // SAFETY: it writes no more than the length that it is given, which spares the last NUL.
        let status = unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
        ensure!(status == 0, "cannot tell this machine's name: {}", io::Error::last_os_error());
        let name = CStr::from_bytes_until_nul(&name).map_err(|cause| error!("{cause}"))?;
        *place(name_str, "name_str")? = global::keep_text(&name.to_string_lossy())?;
        Ok(())
    })
}

/// Leaves the buffer as it is, since this process is the root.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorBroadcast(
    _buffer: *mut c_void,
    _size: usize,
    root: c_int,
) -> c_int {
    guard(|| {
        ensure!(root == 0, "there is no process {root} to broadcast from; there is only 0");
        Ok(())
    })
}

/// Leaves the buffer as it is, which is any reduction over one process.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorAllreduce(
    _buffer: *mut c_void,
    _count: usize,
    _data_type: c_int,
    _op: c_int,
) -> c_int {
    0
}

/// Tells the other processes, of which there are none, that this one has failed.
#[unsafe(no_mangle)]
pub extern "C" fn XGCommunicatorSignalError() -> c_int {
    0
}

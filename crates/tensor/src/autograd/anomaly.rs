//! Finding the operation that made a gradient NaN.

use std::backtrace::Backtrace;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use tensorwood_base::{Result, ensure, lock, warning};

use super::Node;
use crate::{Scalar, Tensor};

/// While it is set, every node remembers where it was made, and a failure in backward says so.
#[derive(Clone, Copy, Debug)]
pub struct Anomaly {
    /// Whether a gradient with a NaN is a failure.
    pub check_nan: bool,
    /// Describes the calling code.
    pub locate: fn() -> String,
}

impl Default for Anomaly {
    fn default() -> Self {
        Self { check_nan: true, locate: || Backtrace::force_capture().to_string() }
    }
}

static IS_ON: AtomicBool = AtomicBool::new(false);
static MODE: Mutex<Option<Anomaly>> = Mutex::new(None);

/// Sets the mode for the whole process.
pub fn set_anomaly_mode(mode: Option<Anomaly>) {
    let mut current = lock(&MODE);
    *current = mode;
    IS_ON.store(mode.is_some(), Ordering::Relaxed);
}

/// The mode in force.
#[inline]
pub fn anomaly_mode() -> Option<Anomaly> {
    if IS_ON.load(Ordering::Relaxed) { *lock(&MODE) } else { None }
}

impl Anomaly {
    pub(super) fn check(self, node: &Node, input: usize, grad: &Tensor) -> Result<()> {
        ensure!(
            !self.check_nan || grad.detach().isnan()?.any()?.item()? == Scalar::Bool(false),
            "Function '{}' returned nan values in its {input}th output: the gradient of that \
             operation is undefined at its input; keep the input away from that point, as with `clamp`",
            node.name()
        );
        Ok(())
    }
}

/// Says where a node that has failed was made, if it knows.
#[cold]
pub(super) fn blame(node: &Node) {
    if let Some(origin) = &node.origin {
        warning::warn(format!(
            "Error detected in {}. Traceback of forward call that caused the error:\n{origin}",
            node.name()
        ));
    }
}

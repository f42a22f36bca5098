//! The mutex of a stateful node, which refuses to deadlock.

use std::cell::Cell;
use std::sync::{Condvar, Mutex, PoisonError};

use tensorwood_base::{Result, bail, lock};

use super::nesting;

/// Which chain of nested passes holds, or waits for, which node. Nodes go by address.
struct Ledger {
    held: Vec<(usize, u64)>,
    awaited: Vec<(u64, usize)>,
}

static LEDGER: Mutex<Ledger> = Mutex::new(Ledger { held: Vec::new(), awaited: Vec::new() });
static RELEASED: Condvar = Condvar::new();

thread_local! {
    static HELD: Cell<usize> = const { Cell::new(0) };
}

/// The mutexes of stateful nodes that this thread holds: at most [`MAX_DEPTH`](super::MAX_DEPTH).
pub fn node_locks_held() -> usize {
    HELD.get()
}

impl Ledger {
    fn holder(&self, node: usize) -> Option<u64> {
        self.held.iter().find(|(held, _)| *held == node).map(|&(_, chain)| chain)
    }

    /// The chain that `chain` waits for.
    fn blocker(&self, chain: u64) -> Option<u64> {
        self.holder(self.awaited.iter().find(|(waiter, _)| *waiter == chain)?.1)
    }
}

/// An entry in the ledger's `held`.
struct Claim(usize);

impl Claim {
    fn new(node: usize, name: &str) -> Result<Self> {
        let (chain, mut ledger) = (nesting::chain(), lock(&LEDGER));
        while let Some(holder) = ledger.holder(node) {
            if holder == chain {
                bail!(
                    "{name} was re-entered from its own backward, and its state is in use; apply a \
                     new function inside that backward instead"
                );
            }
            let blockers = std::iter::successors(Some(holder), |&other| ledger.blocker(other));
            if blockers.take(ledger.awaited.len() + 1).any(|other| other == chain) {
                bail!(
                    "waiting for {name} would deadlock, as the thread that runs it is waiting for a \
                     node that this one runs; nest those nodes in the same order on every thread"
                );
            }
            ledger.awaited.push((chain, node));
            ledger = RELEASED.wait(ledger).unwrap_or_else(PoisonError::into_inner);
            ledger.awaited.retain(|(waiter, _)| *waiter != chain);
        }
        ledger.held.push((node, chain));
        HELD.set(HELD.get() + 1);
        Ok(Self(node))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        HELD.set(HELD.get() - 1);
        let mut ledger = lock(&LEDGER);
        ledger.held.retain(|(node, _)| *node != self.0);
        if !ledger.awaited.is_empty() {
            RELEASED.notify_all();
        }
    }
}

/// Runs `work` on the state of the node called `name`, once no other pass is doing so.
pub(super) fn with_state<T>(
    state: &Mutex<T>,
    name: &str,
    work: impl FnOnce(&mut T) -> Result<()>,
) -> Result<()> {
    let _claim = Claim::new(std::ptr::from_ref(state).addr(), name)?;
    work(&mut lock(state))
}

//! Backward passes within backward passes.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{panic, thread};

use tensorwood_base::{Result, error, warning};

use super::modes::Modes;
use super::saved::{packer, set_packer};

/// The backward passes that one thread nests. The next runs on a fresh thread while this one
/// waits, so no stack overflows, and no thread holds as many nodes' locks as the 64 that
/// ThreadSanitizer can track.
pub const MAX_DEPTH: usize = 60;

/// Room for [`MAX_DEPTH`] levels with an interpreter's frames between them.
const STACK: usize = 16 << 20;

#[derive(Clone, Copy)]
struct Nest {
    depth: usize,
    /// Names the outermost pass, on whichever thread it has got to.
    chain: u64,
}

thread_local! {
    static NEST: Cell<Nest> = const { Cell::new(Nest { depth: 0, chain: 0 }) };
}

impl Nest {
    fn run<T>(self, pass: impl FnOnce() -> T) -> T {
        struct Restore(Nest);
        impl Drop for Restore {
            fn drop(&mut self) {
                NEST.set(self.0);
            }
        }

        let _outer = Restore(NEST.replace(self));
        pass()
    }
}

/// The same for all the passes that are nested in one another, and never 0.
pub(super) fn chain() -> u64 {
    NEST.get().chain
}

/// Runs `pass` one level deeper.
pub(super) fn enter<T: Send>(pass: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    static CHAINS: AtomicU64 = AtomicU64::new(1);

    let Nest { depth, chain } = NEST.get();
    let chain = if depth == 0 { CHAINS.fetch_add(1, Ordering::Relaxed) } else { chain };
    if depth < MAX_DEPTH {
        return Nest { depth: depth + 1, chain }.run(pass);
    }
    let (modes, packer) = (Modes::get(), packer());
    let moved = move || {
        let _modes = modes.enter();
        set_packer(packer);
        let outcome = warning::capture(|| Nest { depth: 1, chain }.run(pass));
        set_packer(None);
        outcome
    };
    let (result, warnings) = thread::scope(|scope| {
        let builder = thread::Builder::new().name("tensorwood-backward".into()).stack_size(STACK);
        let thread = builder.spawn_scoped(scope, moved).map_err(|cause| {
            error!("backward is nested too deeply to start another thread ({cause}); does it call itself for ever?")
        })?;
        thread
            .join()
            .map_or_else(|payload| panic::resume_unwind(payload), Ok::<_, tensorwood_base::Error>)
    })?;
    warnings.into_iter().for_each(warning::warn);
    result
}

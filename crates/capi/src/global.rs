//! The library's version and each thread's settings.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char, c_int};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tensorwood::boost::XGBOOST_VERSION;
use tensorwood::{Result, ensure, error};

use crate::argument::{Text, place};
use crate::call::{c_string, guard};

#[derive(Clone, Copy, Serialize)]
pub struct Settings {
    /// For the matrices and boosters that this thread makes without a count of their own.
    pub nthread: usize,
    use_cuda_async_pool: bool,
    use_rmm: bool,
    pub verbosity: u8,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Changes {
    nthread: Option<i64>,
    use_cuda_async_pool: Option<bool>,
    use_rmm: Option<bool>,
    verbosity: Option<u8>,
}

thread_local! {
    static SETTINGS: Cell<Settings> = const {
        Cell::new(Settings { nthread: 0, use_cuda_async_pool: false, use_rmm: false, verbosity: 1 })
    };
    static TEXT: RefCell<CString> = RefCell::default();
}

pub fn settings() -> Settings {
    SETTINGS.get()
}

/// The threads that a caller asks for, where 0 or less leaves it to the settings.
pub fn threads(asked: Option<i64>) -> usize {
    asked.filter(|&count| count > 0).map_or(settings().nthread, |count| count as usize)
}

/// Keeps a result that no handle owns, until this thread asks for another.
pub fn keep_text(text: &str) -> Result<*const c_char> {
    let keep = |kept: &RefCell<CString>| {
        kept.replace(c_string(text));
        kept.borrow().as_ptr()
    };
    TEXT.try_with(keep).map_err(|_| error!("the thread is ending"))
}

/// The version of XGBoost that this library stands in for. Any pointer may be null.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoostVersion(
    major: Option<&mut c_int>,
    minor: Option<&mut c_int>,
    patch: Option<&mut c_int>,
) {
    for (out, number) in [major, minor, patch].into_iter().zip(XGBOOST_VERSION) {
        out.into_iter().for_each(|out| *out = number as c_int);
    }
}

/// How the library was built, as JSON. `TENSORWOOD_VERSION` tells it from XGBoost.
#[unsafe(no_mangle)]
pub extern "C" fn XGBuildInfo(out: Option<&mut *const c_char>) -> c_int {
    guard(|| {
        let info = json!({
            "DEBUG": cfg!(debug_assertions),
            "TENSORWOOD_VERSION": env!("CARGO_PKG_VERSION"),
            "USE_CUDA": true,
            "USE_DLOPEN_NCCL": false,
            "USE_FEDERATED": false,
            "USE_NCCL": false,
            "USE_OPENMP": false,
            "USE_RMM": false,
        });
        *place(out, "out")? = keep_text(&info.to_string())?;
        Ok(())
    })
}

/// Changes this thread's `verbosity`, `nthread`, `use_rmm` or `use_cuda_async_pool`.
#[unsafe(no_mangle)]
pub extern "C" fn XGBSetGlobalConfig(config: Text) -> c_int {
    guard(|| {
        let (changes, old): (Changes, _) = (config.json("config")?, settings());
        let verbosity = changes.verbosity.unwrap_or(old.verbosity);
        ensure!(verbosity <= 3, "`verbosity` is from 0 to 3, not {verbosity}");
        SETTINGS.set(Settings {
            nthread: changes.nthread.map_or(old.nthread, |count| count.max(0) as usize),
            use_cuda_async_pool: changes.use_cuda_async_pool.unwrap_or(old.use_cuda_async_pool),
            use_rmm: changes.use_rmm.unwrap_or(old.use_rmm),
            verbosity,
        });
        Ok(())
    })
}

/// This thread's settings, as JSON.
#[unsafe(no_mangle)]
pub extern "C" fn XGBGetGlobalConfig(out_config: Option<&mut *const c_char>) -> c_int {
    guard(|| {
        *place(out_config, "out_config")? = keep_text(&json!(settings()).to_string())?;
        Ok(())
    })
}

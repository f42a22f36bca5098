//! A small, thread-safe machine-learning runtime for people who model tables.

pub use tensorwood_base::{
    Cpu, Error, ErrorKind, Result, bail, ensure, error, file, interrupt, knobs, warning,
};
pub use tensorwood_boost as boost;
pub use tensorwood_table as table;

//! A small, thread-safe machine-learning runtime for people who model tables.
//!
//! [`table`] describes data where it lies, and [`boost`] trains gradient-boosted trees on it and
//! reads and writes XGBoost's model files. [`jit`] joins it to [`tensor`]: a [`boost::Loss`] can be
//! a program, and a program can call [`jit::Trees`].
//!
//! ```
//! use std::ops::ControlFlow;
//!
//! use tensorwood::boost::{Dataset, Format, Learner, Objective, Params, PredictOptions, Training};
//! use tensorwood::table::{Column, Table};
//!
//! let hours: Vec<f32> = (0..200).map(|row| (row % 24) as f32).collect();
//! let lines: Vec<_> = (0..200).map(|row| Some(["red", "green", "blue"][row % 5 % 3])).collect();
//! let is_late = |row: usize| f32::from(hours[row] > 16.0 && lines[row] == Some("red"));
//! let names = vec!["hour".to_owned(), "line".to_owned()];
//!
//! let columns = vec![Column::new(&hours[..]), Column::from_strings(lines.iter().copied())?];
//! let table = Table::from_columns(columns)?.with_names(names.clone())?;
//! let data = Dataset::builder(&table).labels((0..200).map(is_late).collect()).build()?;
//!
//! let params = Params { objective: Objective::BinaryLogistic, max_depth: 3, ..Params::default() };
//! let mut learner = Learner::new(params)?;
//! let training = Training { rounds: 20, ..Training::default() };
//! learner.train(&data, &training, |_round, _scores| ControlFlow::Continue(()))?;
//!
//! // Elsewhere, later. Categories are matched by value, and columns by name.
//! let served = Learner::from_bytes(&learner.to_bytes(Format::Json)?)?;
//! let columns = vec![Column::new(vec![18, 18]), Column::from_strings([Some("red"), Some("blue")])?];
//! let trips = Table::from_columns(columns)?.with_names(names)?;
//! let chances = served.predict_table(&trips, &PredictOptions::default())?.values;
//! assert!(chances[0] > 0.9 && chances[1] < 0.1);
//! # Ok::<(), tensorwood::Error>(())
//! ```
//!
//! The feature `files`, which is on by default, adds readers for CSV, Parquet and LIBSVM files, and
//! includes the feature `arrow`.

pub use tensorwood_base::{
    Cpu, Error, ErrorKind, Result, bail, ensure, error, file, interrupt, knobs, memory, warning,
};
#[doc(hidden)]
pub use tensorwood_base::{blocks, lock, suggestion};
pub use tensorwood_boost as boost;
pub use tensorwood_collective as collective;
pub use tensorwood_expr as expr;
pub use tensorwood_jit as jit;
pub use tensorwood_table as table;
pub use tensorwood_tensor as tensor;

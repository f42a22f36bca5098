//! Borrowed views of users' tables, their categories, and file readers.
//!
//! A [`Table`] describes data where it lies. A [`Schema`] is what a model remembers of its
//! training table, and reads any other table as a [`View`]: the same columns in the same order,
//! as `f32`, with NaN for every missing value.
//!
//! ```
//! use tensorwood_table::{Column, Reading, Schema, Table};
//!
//! let training = Table::from_columns(vec![
//!     Column::new(vec![39.1, 46.5]),
//!     Column::from_strings([Some("Dream"), Some("Biscoe")])?,
//! ])?
//! .with_names(vec!["bill".into(), "island".into()])?;
//! let schema = Schema::of(&training, f32::NAN)?;
//!
//! let other = Table::from_columns(vec![Column::from_strings([Some("Dream")])?, Column::new(vec![40])])?
//!     .with_names(vec!["island".into(), "bill".into()])?;
//! let mut row = [0.0; 2];
//! schema.view(&other, Reading::default())?.read_rows(0..1, &mut row);
//! assert_eq!(row, [40.0, 1.0]);
//! # Ok::<(), tensorwood_base::Error>(())
//! ```

#[cfg(feature = "arrow")]
mod arrow;
mod bytes;
mod categories;
mod chunks;
mod column;
mod copy;
mod csr;
mod dtype;
#[cfg(feature = "files")]
pub mod files;
mod join;
mod matrix;
mod names;
mod outline;
mod pack;
mod precision;
mod recode;
mod schema;
pub mod scratch;
mod sparse;
mod table;
mod transpose;
mod view;

pub use categories::{Categories, Category, Interner, MAX_CATEGORIES};
pub use chunks::Chunks;
pub use column::Column;
pub use csr::Csr;
pub use dtype::{ByteOrder, DType, Element, TimeUnit};
pub use matrix::Matrix;
pub use outline::Outline;
pub use schema::{Kind, Reading, Schema, Unseen, Zeros};
pub use table::Table;
pub use transpose::transpose_singles;
pub use view::View;

//! XGBoost's C API, and one for saved programs.
//!
//! Every exported function trusts what C cannot check, and nothing else: a pointer is null or valid
//! for what the header says, as is every address inside an array interface, and a handle is null or
//! has not been freed. The types of arguments, such as [`argument::Text`], stand for those promises,
//! since only C can make them.
#![expect(unsafe_code, reason = "the whole crate is the boundary with C")]

mod argument;
mod array;
mod booster;
mod call;
mod categories;
mod collective;
mod entries;
mod global;
mod matrix;
mod program;
mod source;

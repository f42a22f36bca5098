//! What a classifier's labels stand for.

use pyo3::prelude::*;
use tensorwood::boost::Classes;

/// [`Classes`] as a Python list.
#[derive(FromPyObject, IntoPyObject)]
pub enum ClassList {
    Bool(Vec<bool>),
    Integer(Vec<i64>),
    Float(Vec<f64>),
    Text(Vec<String>),
}

impl From<Classes> for ClassList {
    fn from(classes: Classes) -> Self {
        match classes {
            Classes::Bool(values) => Self::Bool(values),
            Classes::Integer(values) => Self::Integer(values),
            Classes::Float(values) => Self::Float(values),
            Classes::Text(values) => Self::Text(values),
        }
    }
}

impl From<ClassList> for Classes {
    fn from(classes: ClassList) -> Self {
        match classes {
            ClassList::Bool(values) => Self::Bool(values),
            ClassList::Integer(values) => Self::Integer(values),
            ClassList::Float(values) => Self::Float(values),
            ClassList::Text(values) => Self::Text(values),
        }
    }
}

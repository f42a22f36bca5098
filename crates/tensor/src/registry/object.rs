//! Values that only their own operations understand, such as lookup tables.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use tensorwood_base::{Result, error};

use super::{Argument, Kind, Outcome, Value};
use crate::Tensor;

/// A type of [`Object`]. Its methods are the operations named `NAME.method`, and `NAME.__new__`
/// makes one. For files, its [`Restorer`] is submitted to `inventory`.
pub trait Class: Any + Send + Sync + Debug + Sized {
    /// Its name in Python, in programs and in files.
    const NAME: &'static str;

    /// All that [`from_tensors`](Self::from_tensors) needs.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    fn to_tensors(&self) -> Result<Vec<Tensor>>;

    /// The object again.
    ///
    /// # Errors
    ///
    /// If the tensors are not what [`to_tensors`](Self::to_tensors) gives.
    fn from_tensors(tensors: Vec<Tensor>) -> Result<Self>;
}

/// An instance of any [`Class`].
pub trait Object: Any + Send + Sync + Debug {
    /// See [`Class::NAME`].
    fn class(&self) -> &'static str;

    /// See [`Class::to_tensors`].
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    fn to_tensors(&self) -> Result<Vec<Tensor>>;
}

impl<T: Class> Object for T {
    fn class(&self) -> &'static str {
        T::NAME
    }

    fn to_tensors(&self) -> Result<Vec<Tensor>> {
        Class::to_tensors(self)
    }
}

/// Lets [`restore`] find a class.
pub struct Restorer {
    class: &'static str,
    restore: fn(Vec<Tensor>) -> Result<Arc<dyn Object>>,
}

inventory::collect!(Restorer);

impl Restorer {
    /// That of the class `T`.
    pub const fn of<T: Class>() -> Self {
        Self { class: T::NAME, restore: |tensors| Ok(Arc::new(T::from_tensors(tensors)?)) }
    }
}

/// The name of every class.
pub fn classes() -> impl Iterator<Item = &'static str> {
    inventory::iter::<Restorer>().map(|restorer| restorer.class)
}

/// The object of `class` that gave `tensors`.
///
/// # Errors
///
/// If there is no such class, or as [`Class::from_tensors`].
pub fn restore(class: &str, tensors: Vec<Tensor>) -> Result<Arc<dyn Object>> {
    let found = inventory::iter::<Restorer>().find(|restorer| restorer.class == class);
    let restorer =
        found.ok_or_else(|| error!("there is no class `{class}`; upgrade tensorwood"))?;
    (restorer.restore)(tensors).map_err(|error| error.context(format_args!("a saved {class}")))
}

impl<'a, T: Class> Argument<'a> for &'a T {
    const KIND: Kind = Kind::Object(T::NAME);

    fn from_value(value: &'a Value) -> Result<Self> {
        let object =
            if let Value::Object(object) = value { Some(&**object as &dyn Any) } else { None };
        object.and_then(|object| object.downcast_ref()).ok_or_else(|| value.is_not(Self::KIND))
    }
}

impl<T: Class> From<T> for Value {
    fn from(object: T) -> Self {
        Self::Object(Arc::new(object))
    }
}

impl<T: Class> Outcome for Result<T> {
    const KIND: Kind = Kind::Object(T::NAME);
}

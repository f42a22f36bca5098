//! Element-wise operations.

/// A formula and its operands.
pub struct Elementwise<'a>(std::marker::PhantomData<&'a ()>);

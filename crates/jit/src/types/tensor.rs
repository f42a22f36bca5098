//! What is known of a tensor.

use std::iter::zip;
use std::sync::Arc;

use tensorwood_tensor::{DType, Tensor};

/// A tensor, refined by any of its dtype, its rank, its sizes and whether it requires grad.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    dtype: Option<DType>,
    requires_grad: Option<bool>,
    sizes: Option<Arc<Vec<Option<usize>>>>,
}

impl TensorType {
    /// A tensor of which nothing is known.
    pub const ANY: Self = Self { dtype: None, requires_grad: None, sizes: None };

    /// `None` is what is not known: the whole of `sizes` for the rank, or one of them.
    pub fn new(
        dtype: Option<DType>,
        sizes: Option<Vec<Option<usize>>>,
        requires_grad: Option<bool>,
    ) -> Self {
        Self { dtype, requires_grad, sizes: sizes.map(Arc::new) }
    }

    /// All that there is to know of `tensor`.
    pub fn of_tensor(tensor: &Tensor) -> Self {
        let sizes = tensor.shape().iter().copied().map(Some).collect();
        Self::new(Some(tensor.dtype()), Some(sizes), Some(tensor.requires_grad()))
    }

    /// Its dtype, if that is known.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// Its sizes, if its rank is known.
    pub fn sizes(&self) -> Option<&[Option<usize>]> {
        self.sizes.as_deref().map(Vec::as_slice)
    }

    /// Whether it requires grad, if that is known.
    pub fn requires_grad(&self) -> Option<bool> {
        self.requires_grad
    }

    /// Whether `tensor` is of this type.
    #[inline]
    pub fn admits(&self, tensor: &Tensor) -> bool {
        let has_sizes = |sizes: &[Option<usize>]| {
            sizes.len() == tensor.ndim()
                && zip(sizes, tensor.shape()).all(|(&known, &size)| implies(Some(size), known))
        };
        implies(Some(tensor.dtype()), self.dtype)
            && self.requires_grad.is_none_or(|flag| flag == tensor.requires_grad())
            && self.sizes().is_none_or(has_sizes)
    }

    /// Whether it knows all that `other` does.
    pub(super) fn refines(&self, other: &Self) -> bool {
        let sizes_refine = other.sizes().is_none_or(|theirs| {
            self.sizes().is_some_and(|ours| {
                ours.len() == theirs.len() && zip(ours, theirs).all(|(&a, &b)| implies(a, b))
            })
        });
        sizes_refine
            && implies(self.dtype, other.dtype)
            && implies(self.requires_grad, other.requires_grad)
    }

    /// What both know.
    pub(super) fn merge(&self, other: &Self) -> Self {
        let sizes = self.sizes().zip(other.sizes()).filter(|(a, b)| a.len() == b.len());
        Self::new(
            agreed(self.dtype, other.dtype),
            sizes.map(|(a, b)| zip(a, b).map(|(&a, &b)| agreed(a, b)).collect()),
            agreed(self.requires_grad, other.requires_grad),
        )
    }
}

fn implies<T: PartialEq>(fact: Option<T>, claim: Option<T>) -> bool {
    claim.is_none() || fact == claim
}

fn agreed<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<T> {
    if a == b { a } else { None }
}

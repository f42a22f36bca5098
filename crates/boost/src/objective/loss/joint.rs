//! What another crate provides for a loss that couples rows.

use tensorwood_base::Result;

use super::LossInputs;
use crate::Targets;

/// A loss that is no formula of one row. Margins and labels have a run of rows for each column.
pub trait JointLoss: Send + Sync {
    /// Whether it gives one loss for all rows, rather than one for each.
    fn is_of_all_rows(&self) -> bool;

    /// The loss of each row, or the one of them all.
    ///
    /// # Errors
    ///
    /// If it cannot be computed.
    fn values(&self, margins: &[f32], targets: &Targets<'_>) -> Result<Vec<f32>>;

    /// The gradient of the weighted total, and if that is `wanted`, the diagonal of its Hessian.
    ///
    /// # Errors
    ///
    /// If they cannot be computed.
    fn derivatives(
        &self,
        margins: &[f32],
        targets: &Targets<'_>,
        wanted: bool,
    ) -> Result<[Vec<f32>; 2]>;
}

/// Makes a [`JointLoss`] of the bytes that were saved for it. The crate that can submits one to
/// `inventory`.
pub struct JointLossReader(pub Read);

type Read = fn(&LossInputs, &[u8]) -> Result<Box<dyn JointLoss>>;

inventory::collect!(JointLossReader);

//! Containers whose keys are tensors, or the elements of tensors.

mod index;
mod key;
mod map;
mod methods;
mod slots;
mod table;
mod vocabulary;

pub use key::TensorKey;
pub use map::TensorMap;
pub use table::Table;
pub use vocabulary::Vocabulary;

use crate::registry::Restorer;

inventory::submit!(Restorer::of::<TensorKey>());
inventory::submit!(Restorer::of::<TensorMap>());
inventory::submit!(Restorer::of::<Table>());
inventory::submit!(Restorer::of::<Vocabulary>());

/// The tensors that an object was saved as, if there are `N`.
fn exactly<const N: usize>(
    tensors: Vec<crate::Tensor>,
) -> tensorwood_base::Result<[crate::Tensor; N]> {
    tensors
        .try_into()
        .map_err(|all: Vec<_>| tensorwood_base::error!("expected {N} tensors, not {}", all.len()))
}

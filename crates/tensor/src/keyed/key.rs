//! A tensor's value as a hash key.

use std::fmt::{self, Debug, Display};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::LazyLock;

use smallvec::SmallVec;
use tensorwood_base::Result;

use crate::registry::Class;
use crate::{Buffer, DType, Dims, Tensor, with_bits};

/// A copy of a tensor's value that can be hashed.
///
/// Keys are equal when dtype, shape and elements are: strings by their bytes, and numbers by their
/// bits, so a NaN equals itself and -0 is not 0. The hash is seeded in each process.
///
/// ```
/// use tensorwood_tensor::{Tensor, TensorKey};
///
/// let matrix = Tensor::from_slice(&[1, 2, 3, 4], &[2, 2])?;
/// let column = TensorKey::new(&matrix.select(1, 0)?)?;
/// matrix.zero_()?;
/// assert_eq!(column, TensorKey::new(&Tensor::from_slice(&[1, 3], &[2])?)?);
/// # Ok::<(), tensorwood_base::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct TensorKey {
    /// Of the other fields, and of nothing else.
    hash: u64,
    dtype: DType,
    shape: Dims,
    /// The elements in row-major order, or [packed](Tensor::packed_strings) strings.
    bytes: SmallVec<[u8; 16]>,
}

impl TensorKey {
    /// The key of a tensor's present value.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    pub fn new(tensor: &Tensor) -> Result<Self> {
        static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::new);

        let (dtype, shape) = (tensor.dtype(), Dims::from_slice(tensor.shape()));
        let bytes: SmallVec<_> = match dtype {
            DType::String => SmallVec::from_vec(tensor.packed_strings()?),
            DType::Bool => {
                tensor.elements_as::<u8>(dtype)?.iter().map(|&byte| byte.min(1)).collect()
            }
            _ => {
                with_bits!(dtype, T => SmallVec::from_slice(bytemuck::cast_slice(&tensor.elements_as::<T>(dtype)?)))
            }
        };
        Ok(Self { hash: SEED.hash_one((dtype as u8, &shape[..], &bytes[..])), dtype, shape, bytes })
    }

    /// A new tensor with its value.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    pub fn to_tensor(&self) -> Result<Tensor> {
        if self.dtype == DType::String {
            return Tensor::from_packed_strings(&self.bytes);
        }
        with_bits!(self.dtype, T => {
            let mut buffer = Buffer::<T>::new(self.shape.iter().product())?;
            bytemuck::cast_slice_mut(&mut buffer).copy_from_slice(&self.bytes);
            Ok(buffer.into_dtype(self.dtype, &self.shape))
        })
    }

    /// The hash, which needs no further mixing.
    pub fn fingerprint(&self) -> u64 {
        self.hash
    }
}

impl Hash for TensorKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl Display for TensorKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.to_tensor().map_err(|_| fmt::Error)?, f)
    }
}

impl Debug for TensorKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorKey({self})")
    }
}

impl Class for TensorKey {
    const NAME: &'static str = "TensorKey";

    fn to_tensors(&self) -> Result<Vec<Tensor>> {
        Ok(vec![self.to_tensor()?])
    }

    fn from_tensors(tensors: Vec<Tensor>) -> Result<Self> {
        let [tensor] = super::exactly(tensors)?;
        Self::new(&tensor)
    }
}

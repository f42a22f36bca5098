//! Sums.

use tensorwood_base::Result;

use crate::{DType, Tensor, Walk, op};

impl Tensor {
    /// Sums down to a shape that broadcasts to this tensor's.
    pub fn sum_to(&self, shape: &[usize]) -> Result<Self> {
        let out = Self::filled(shape, 0, DType::F64)?;
        let walk = Walk::in_order(self.shape(), &[&out.strides_for(self.shape())]);
        let values = self.to_vec::<f64>()?;
        let (mut values, mut sums) = (values.iter(), out.write::<f64>(&[])?);
        walk.runs(0..self.numel(), |at, len| {
            (0..len).zip(&mut values).for_each(|(i, x)| sums[at[0] + i * walk.steps()[0]] += x);
        });
        drop(sums);
        let out = out.to(self.dtype())?;
        out.record("SumBackward", [self], super::NOTHING, |pass| {
            pass.give(0, |pass| pass.grad().expand_to(pass.input_shape(0)))
        })?;
        Ok(out)
    }
}

/// Whether any element is not zero.
#[op]
fn any(input: &Tensor) -> Result<Tensor> {
    Tensor::scalar(input.values::<f64>()?.iter().any(|&x| x != 0.0), DType::Bool)
}

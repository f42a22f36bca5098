//! Reading and writing a [`Selection`], with derivatives. Each is the other's adjoint.

use smallvec::SmallVec;
use tensorwood_base::{Result, ensure};

use super::scatter::changed;
use crate::autograd::{self, Pass};
use crate::kernel::put::{Combine, put};
use crate::kernel::selection::Selection;
use crate::kernel::take::take;
use crate::{DType, Tensor};

pub(super) type Indices = SmallVec<[Tensor; 2]>;

/// Refuses an index that does not hold integers, and widens it.
pub(super) fn integers(op: &str, index: &Tensor) -> Result<Tensor> {
    let dtype = index.dtype();
    ensure!(
        !dtype.is_float() && dtype != DType::Bool || index.numel() == 0,
        Index: "{op}: the index must hold integers, but it has dtype {dtype}; call `.long()` on it"
    );
    index.to(DType::I64)
}

impl Selection {
    /// The selected elements of `table`.
    pub(super) fn read(&self, table: &Tensor, indices: &[Tensor]) -> Result<Tensor> {
        let out = take(table, self, indices)?;
        if autograd::tracks([table]) {
            let selection = self.clone();
            out.record("IndexBackward", [table], indices, move |pass| {
                pass.give(0, |pass| {
                    selection.spread(pass.grad(), pass.input_shape(0), &selection.saved(pass)?)
                })
            })?;
        }
        Ok(out)
    }

    /// Adds `values` into zeros of shape `table`.
    pub(super) fn spread(
        &self,
        values: &Tensor,
        table: &[usize],
        indices: &[Tensor],
    ) -> Result<Tensor> {
        let sums = Tensor::filled(table, 0, values.dtype())?;
        self.update(&sums, indices, values, false)?;
        Ok(sums)
    }

    /// Writes or adds `source` to the selected elements of `table`, all of them or none.
    pub(super) fn write(
        &self,
        table: &Tensor,
        indices: &[Tensor],
        source: &Tensor,
        combine: Combine,
    ) -> Result<()> {
        self.check_source(table, source)?;
        self.check(table.shape(), indices)?;
        self.update(table, indices, source, combine == Combine::Replace)
    }

    /// A copy of `table` after [`write`](Self::write). Nobody sees a failed copy, so the indices
    /// are read only once.
    pub(super) fn write_copy(
        &self,
        table: &Tensor,
        indices: &[Tensor],
        source: &Tensor,
        combine: Combine,
    ) -> Result<Tensor> {
        self.check_source(table, source)?;
        changed(table, |out| self.update(out, indices, source, combine == Combine::Replace))
    }

    pub(super) fn check_source(&self, table: &Tensor, source: &Tensor) -> Result<()> {
        let (op, shape) = (self.op, &self.shape[..]);
        ensure!(
            source.dtype() == table.dtype(),
            "{op}: cannot put {} values in a {} tensor; convert them with `.to`",
            source.dtype(),
            table.dtype()
        );
        let mut sizes = source.shape().iter().rev().zip(shape.iter().rev());
        ensure!(
            source.ndim() <= shape.len() && sizes.all(|(size, to)| size == to || *size == 1),
            "{op}: values of shape {:?} do not broadcast to the shape {shape:?} that is indexed",
            source.shape()
        );
        Ok(())
    }

    fn update(
        &self,
        table: &Tensor,
        indices: &[Tensor],
        source: &Tensor,
        replaces: bool,
    ) -> Result<()> {
        let selection = self.clone();
        let rule = move |pass: &mut Pass| {
            let indices = selection.saved(pass)?;
            pass.give(1, |pass| selection.read(pass.grad(), &indices))?;
            pass.give(0, |pass| {
                if !replaces {
                    return Ok(pass.grad().clone());
                }
                let kept = pass.grad().duplicate()?;
                selection.update(&kept, &indices, &Tensor::scalar(0, kept.dtype())?, true)?;
                Ok(kept)
            })
        };
        let combine = if replaces { Combine::Replace } else { Combine::Add };
        table.change("IndexPutBackward", [table, source], indices, rule, || {
            put(table, self, indices, source, combine)
        })
    }

    /// The indices, which come first among a node's saved tensors.
    pub(super) fn saved(&self, pass: &Pass) -> Result<Indices> {
        (0..self.addressed.len()).map(|number| pass.saved(number)).collect()
    }
}

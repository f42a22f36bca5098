//! Looking up rows of a table by category.

use tensorwood_base::{Result, bail, ensure};

use super::selected::integers;
use crate::kernel::put::Combine;
use crate::kernel::selection::Selection;
use crate::kernel::take::take;
use crate::{DType, Dims, Tensor, op};

/// A checked lookup of `index` in a matrix.
pub(super) struct Lookup {
    pub selection: Selection,
    pub index: [Tensor; 1],
    pub padding: Option<i64>,
}

impl Lookup {
    pub fn new(
        op: &'static str,
        input: &Tensor,
        weight: &Tensor,
        padding_idx: Option<i64>,
        sparse: bool,
    ) -> Result<Self> {
        ensure!(!sparse, "{op}: there are no sparse gradients; pass `sparse=False`");
        let shape @ &[rows, _] = weight.shape() else {
            bail!("{op}: `weight` must be a matrix, but its shape is {:?}", weight.shape())
        };
        let rows = rows as i64;
        if let Some(row) = padding_idx.filter(|row| !(-rows..rows).contains(row)) {
            bail!("{op}: `padding_idx` is {row}, but the table has {rows} rows");
        }
        Ok(Self {
            selection: Selection::slices(op, shape, 0..1, input.shape()),
            index: [integers(op, input)?],
            padding: padding_idx.map(|row| row.rem_euclid(rows)),
        })
    }

    /// Scales down, in `weight` itself, the rows that are looked up and longer than `max_norm`.
    pub fn limit_norms(&self, weight: &Tensor, max_norm: f64, norm_type: f64) -> Result<()> {
        let rows = take(weight, &self.selection, &self.index)?;
        let norms = rows.vector_norm(norm_type, Some(&[-1]), true, None)?;
        let scales =
            norms.gt(max_norm)?.choose(&norms.add(1e-7)?.reciprocal()?.mul(max_norm)?, 1)?;
        self.selection.write(&weight.detach(), &self.index, &rows.mul(&scales)?, Combine::Replace)
    }
}

/// Divides each row of a table's gradient by how often `index` names it.
pub(super) fn per_use(gradient: &Tensor, index: &Tensor) -> Result<Tensor> {
    let uses = index.reshape(&[-1])?.bincount(None, gradient.shape()[0] as i64)?;
    gradient.div(&uses.clamp_min(1)?.unsqueeze(1)?)
}

/// The rows of `weight` that `input` names. Row `padding_idx` gets no gradient. With `max_norm`,
/// rows that are used are first scaled down, in place, to that norm.
#[op("nn.functional.embedding")]
fn embedding(
    input: &Tensor,
    weight: &Tensor,
    padding_idx: Option<i64>,
    max_norm: Option<f64>,
    #[or(2.0)] norm_type: f64,
    #[or(false)] scale_grad_by_freq: bool,
    #[or(false)] sparse: bool,
) -> Result<Tensor> {
    let lookup = Lookup::new("embedding", input, weight, padding_idx, sparse)?;
    if let Some(max_norm) = max_norm {
        lookup.limit_norms(weight, max_norm, norm_type)?;
    }
    let Lookup { selection, index, padding } = lookup;
    let out = take(weight, &selection, &index)?;
    out.record("EmbeddingBackward", [weight], &index, move |pass| {
        pass.give(0, |pass| {
            let index = [pass.saved(0)?];
            let sums = selection.spread(pass.grad(), pass.input_shape(0), &index)?;
            if let Some(row) = padding {
                sums.select(0, row)?.zero_()?;
            }
            if scale_grad_by_freq { per_use(&sums, &index[0]) } else { Ok(sums) }
        })
    })?;
    Ok(out)
}

/// Adds a last dimension of `num_classes` zeros, with a one at each element's class. With -1, the
/// greatest class is the last.
#[op("nn.functional.one_hot")]
fn one_hot(input: &Tensor, #[or(-1)] num_classes: i64) -> Result<Tensor> {
    let classes = integers("one_hot", input)?;
    let count = match num_classes {
        -1 if input.numel() == 0 => bail!("one_hot: an empty tensor needs `num_classes`"),
        -1 => classes.max()?.item()?.to_i64().saturating_add(1).max(1),
        1.. => num_classes,
        _ => bail!("one_hot: `num_classes` must be positive or -1, but it is {num_classes}"),
    };
    let shape: Dims = input.shape().iter().copied().chain([count as usize]).collect();
    let index = classes.unsqueeze(-1)?;
    let selection = Selection::elements("one_hot", &shape, input.ndim(), index.shape());
    selection.spread(&Tensor::scalar(1, DType::I64)?, &shape, &[index])
}

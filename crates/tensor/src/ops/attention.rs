//! Scaled dot-product attention.

use tensorwood_base::{Result, bail, ensure};

use super::product::{Side, product};
use crate::kernel::attend::{Head, QUERIES};
use crate::kernel::gemm::{self, Factor, Matrices};
use crate::{Buffer, DType, Dims, Tensor, autograd, layout, op, with_float};

const OP: &str = "scaled_dot_product_attention";

/// `softmax(query @ key.mT * scale + attn_mask) @ value`, where `scale` is by default the inverse
/// square root of the number of features.
///
/// A boolean mask marks the keys that each query may see, and `is_causal` hides those after its own
/// position. A query that sees none gives zeros. With `enable_gqa`, consecutive heads of the query
/// (its dimension -3) share a head of the key and value.
#[op("nn.functional.scaled_dot_product_attention")]
#[expect(clippy::too_many_arguments, reason = "PyTorch's signature")]
fn scaled_dot_product_attention(
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    attn_mask: Option<&Tensor>,
    #[or(0.0)] dropout_p: f64,
    #[or(false)] is_causal: bool,
    #[keyword] scale: Option<f64>,
    #[or(false)] enable_gqa: bool,
) -> Result<Tensor> {
    query.require_float(OP)?;
    let (dtype, shapes) = (query.dtype(), [query, key, value].map(Tensor::shape));
    ensure!(
        key.dtype() == dtype && value.dtype() == dtype,
        "{OP} needs a query, key and value of one dtype, but got {dtype}, {} and {}",
        key.dtype(),
        value.dtype()
    );
    ensure!((0.0..=1.0).contains(&dropout_p), "{OP} needs dropout_p from 0 to 1, not {dropout_p}");
    let sizes = match shapes {
        [&[.., queries, features], &[.., keys, same_features], &[.., same_keys, outputs]]
            if (keys, features) == (same_keys, same_features) =>
        {
            [queries, keys, features, outputs]
        }
        _ => bail!(
            "{OP} needs shapes [.., queries, features], [.., keys, features] and [.., keys, \
             outputs], but got {shapes:?}"
        ),
    };

    let working = dtype.working();
    let prepare =
        |x: &Tensor| if enable_gqa { repeat_heads(x, query) } else { Ok(x.clone()) }?.to(working);
    let (query, key, value) = (query.to(working)?, prepare(key)?, prepare(value)?);
    let batch = [&query, &key, &value].iter().try_fold(Dims::new(), |batch, x| {
        layout::broadcast(&batch, &x.shape()[..x.ndim() - 2]).map_err(|error| error.context(OP))
    })?;
    let scale = scale.unwrap_or(1.0 / (sizes[2].max(1) as f64).sqrt());
    let attention = Attention { batch, sizes, scale, causal: is_causal };
    let mask = attn_mask.map(|mask| attention.additive(mask, working)).transpose()?;
    let inputs = [&query, &key, &value];
    if dropout_p > 0.0 || sizes.contains(&0) || autograd::tracks([mask.as_ref()]) {
        return attention.composed(inputs, mask.as_ref(), dropout_p)?.to(dtype);
    }
    attention.fused(inputs, mask.as_ref())?.to(dtype)
}

/// Repeats each head of `shared` for the heads of `query` that use it.
fn repeat_heads(shared: &Tensor, query: &Tensor) -> Result<Tensor> {
    let heads = |x: &Tensor| x.shape().iter().rev().nth(2).copied().unwrap_or(0);
    let (have, need) = (heads(shared), heads(query));
    ensure!(
        have > 0 && need > 0 && need % have == 0,
        "{OP} with enable_gqa cannot share {have} heads among the query's {need}"
    );
    let (batch, matrix) =
        (&shared.shape()[..shared.ndim() - 3], &shared.shape()[shared.ndim() - 2..]);
    let repeated =
        shared.unsqueeze(-3)?.expand_to(&[batch, &[have, need / have], matrix].concat())?;
    repeated.reshape_to(&[batch, &[need], matrix].concat())
}

struct Attention {
    batch: Dims,
    /// As in [`Head`].
    sizes: [usize; 4],
    scale: f64,
    causal: bool,
}

impl Attention {
    /// The shapes of the query, key, value, mask and output, with the whole batch.
    fn shapes(&self) -> [Dims; 5] {
        let [queries, keys, features, outputs] = self.sizes;
        [
            [queries, features],
            [keys, features],
            [keys, outputs],
            [queries, keys],
            [queries, outputs],
        ]
        .map(|matrix| self.batch.iter().copied().chain(matrix).collect())
    }

    /// The mask as numbers to add to the scores.
    fn additive(&self, mask: &Tensor, dtype: DType) -> Result<Tensor> {
        let scores = &self.shapes()[3];
        ensure!(
            layout::broadcast(mask.shape(), scores).is_ok_and(|shape| shape == *scores),
            "{OP} cannot broadcast a mask of shape {:?} to scores of shape {scores:?}",
            mask.shape()
        );
        if mask.dtype() == DType::Bool {
            return mask.choose(&Tensor::scalar(0, dtype)?, f64::NEG_INFINITY);
        }
        ensure!(
            mask.dtype().is_float(),
            "{OP} needs a mask of bools or floats, not {}",
            mask.dtype()
        );
        mask.to(dtype)
    }

    fn composed(
        &self,
        [query, key, value]: [&Tensor; 3],
        mask: Option<&Tensor>,
        dropout: f64,
    ) -> Result<Tensor> {
        let ([queries, keys, ..], shapes) = (self.sizes, self.shapes());
        let mut mask = mask.cloned();
        if self.causal {
            let later = Tensor::range(keys)?.gt(&Tensor::range(queries)?.unsqueeze(1)?)?;
            let open = mask.map_or_else(|| Tensor::scalar(0, query.dtype()), Ok)?;
            mask = Some(later.choose(f64::NEG_INFINITY, &open)?);
        }
        // The softmax of a query that sees nothing would be NaN, and spread through the gradients.
        let mut blind = None;
        if let Some(mask) = mask.as_mut().filter(|mask| mask.numel() > 0) {
            let rows = mask.detach().amax(Some(&[-1]), true)?.eq(f64::NEG_INFINITY)?;
            *mask = rows.choose(0.0, &*mask)?;
            blind = Some(rows);
        }
        let query = query.mul(self.scale)?.expand_to(&shapes[0])?;
        let weights =
            product(OP, &query, Side::new(key, true), mask.as_ref())?.softmax(-1, None)?;
        let out = product(OP, &weights.dropout(dropout, true)?, value, None)?;
        blind.map_or(Ok(out.clone()), |blind| blind.choose(0.0, &out))
    }

    fn fused(self, inputs: [&Tensor; 3], mask: Option<&Tensor>) -> Result<Tensor> {
        let [query, key, value] = inputs;
        let out = with_float!(query.dtype(), T => self.output::<T>(inputs, mask))?;
        let saved = [Some(query), Some(key), Some(value), mask];
        out.record("ScaledDotProductAttentionBackward", inputs, saved, move |pass| {
            let (inputs, mask) =
                ([pass.saved(0)?, pass.saved(1)?, pass.saved(2)?], pass.saved_if_any(3)?);
            if pass.builds_graph() {
                return pass.differentiate(&inputs.map(Some), |inputs| {
                    let input = |i: usize| inputs[i].as_ref().expect("all three were given");
                    self.composed([0, 1, 2].map(input), mask.as_ref(), 0.0)
                });
            }
            let (inputs, mask, grad) = (inputs.each_ref(), mask.as_ref(), pass.grad());
            let grads = with_float!(grad.dtype(), T => self.gradients::<T>(inputs, mask, grad))?;
            grads.into_iter().enumerate().try_for_each(|(i, grad)| pass.give(i, |_| Ok(grad)))
        })?;
        Ok(out)
    }

    /// Lends `work` a function that gives each head.
    fn with_heads<T: Factor>(
        &self,
        inputs: [&Tensor; 3],
        mask: Option<&Tensor>,
        work: impl for<'a> FnOnce(&'a (dyn Fn(usize) -> Head<'a, T> + Sync)) -> Result<()>,
    ) -> Result<()> {
        let shapes = self.shapes();
        let inputs = [0, 1, 2].map(|i| (inputs[i].read::<T>(), inputs[i].strides_for(&shapes[i])));
        let mask = mask.map(|mask| (mask.read::<T>(), mask.strides_for(&shapes[3])));
        let inputs = inputs.each_ref().map(|(values, strides)| Matrices::new(values, strides));
        let mask = mask.as_ref().map(|(values, strides)| Matrices::new(values, strides));
        work(&|head| {
            let [query, key, value] = inputs.map(|all| all.at(&self.batch, head));
            let (mask, scale) = (mask.map(|all| all.at(&self.batch, head)), T::of(self.scale));
            Head { query, key, value, mask, sizes: self.sizes, scale, causal: self.causal }
        })
    }

    /// Roughly how long this many queries take.
    fn nanoseconds(&self, queries: usize) -> usize {
        let [_, keys, features, outputs] = self.sizes;
        500 + (queries * keys).saturating_mul(features + outputs + 32) / 40
    }

    fn output<T: Factor>(&self, inputs: [&Tensor; 3], mask: Option<&Tensor>) -> Result<Tensor> {
        let ([queries, .., outputs], [.., shape]) = (self.sizes, self.shapes());
        let mut out = Buffer::<T>::new(layout::count(&shape)?)?;
        self.with_heads::<T>(inputs, mask, |head| {
            let heads = out.chunks_mut(queries * outputs).enumerate();
            gemm::each(heads, self.nanoseconds(queries), |cpu, (i, out)| {
                let (head, blocks) = (head(i), out.chunks_mut(QUERIES * outputs).enumerate());
                gemm::each_on(cpu, blocks, |cpu, (block, out)| {
                    head.output(cpu, block * QUERIES, out)
                })
            })
        })?;
        Ok(out.into_tensor(&shape))
    }

    fn gradients<T: Factor>(
        &self,
        inputs: [&Tensor; 3],
        mask: Option<&Tensor>,
        grad: &Tensor,
    ) -> Result<[Tensor; 3]> {
        let ([queries, keys, features, outputs], shapes) = (self.sizes, self.shapes());
        let room = |i: usize| Buffer::<T>::new(layout::count(&shapes[i])?);
        let (mut query, mut key, mut value) = (room(0)?, room(1)?, room(2)?);
        let grad =
            if grad.strides().last() == Some(&1) { grad.clone() } else { grad.contiguous()? };
        let values = grad.read::<T>();
        let grads = Matrices::new(&values, grad.strides());
        self.with_heads::<T>(inputs, mask, |head| {
            let heads = query.chunks_mut(queries * features).zip(key.chunks_mut(keys * features));
            let heads = heads.zip(value.chunks_mut(keys * outputs)).enumerate();
            gemm::each(heads, self.nanoseconds(2 * queries), |cpu, (i, ((query, key), value))| {
                head(i).gradients(cpu, grads.at(&self.batch, i), [query, key, value])
            })
        })?;
        Ok([
            query.into_tensor(&shapes[0]),
            key.into_tensor(&shapes[1]),
            value.into_tensor(&shapes[2]),
        ])
    }
}

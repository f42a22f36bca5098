//! Reducing values that are sent to the same place.

use tensorwood_base::{Result, bail};

use super::gather::along;
use super::scatter::covered;
use super::selected::integers;
use crate::kernel::put::{Combine, put};
use crate::kernel::selection::Selection;
use crate::{DType, Tensor, op};

/// Reduces each element of `input` with those of `src` that `scatter` would write to it. `reduce` is
/// "sum", "prod", "mean", "amax" or "amin". Without `include_self`, an element that receives values
/// takes no part itself.
#[op]
fn scatter_reduce(
    input: &Tensor,
    dim: i64,
    index: &Tensor,
    src: &Tensor,
    reduce: &str,
    #[keyword]
    #[or(true)]
    include_self: bool,
) -> Result<Tensor> {
    const OP: &str = "scatter_reduce";
    let groups = Groups { selection: along(OP, input, dim, index)?, index: [integers(OP, index)?] };
    let (Groups { selection, index }, src) = (&groups, covered(OP, src, index)?);
    selection.check_source(input, &src)?;
    let combine = match reduce {
        "sum" | "mean" => Combine::Add,
        "prod" => Combine::Multiply,
        "amax" => Combine::Max,
        "amin" => Combine::Min,
        other => bail!(
            "{OP}: `reduce` must be \"sum\", \"prod\", \"mean\", \"amax\" or \"amin\", not {other:?}"
        ),
    };
    let start = |tensor: &Tensor, first: &Tensor| {
        let out = tensor.duplicate()?;
        if !include_self {
            selection.write(&out, index, first, Combine::Replace)?;
        }
        Ok(out)
    };
    let dtype = input.dtype();
    let out: Tensor = match combine {
        Combine::Add => start(input, &Tensor::scalar(0, dtype)?),
        Combine::Multiply => start(input, &Tensor::scalar(1, dtype)?),
        // Any member of a group is neutral for its extreme.
        _ => start(input, &src.detach()),
    }?;
    if combine != Combine::Add {
        return groups.reduce(&out, &src, combine, include_self);
    }
    selection.write(&out, index, &src, Combine::Add)?;
    if reduce == "sum" {
        return Ok(out);
    }
    let counts = selection.spread(&Tensor::scalar(1, DType::I64)?, input.shape(), index)?;
    let counts = if include_self { counts.add(1)? } else { counts.clamp_min(1)? };
    if dtype.is_float() { out.div(&counts) } else { out.floor_divide(&counts)?.to(dtype) }
}

/// `scatter_reduce` in place.
#[op("Tensor.scatter_reduce_")]
fn scatter_reduce_(
    input: &Tensor,
    dim: i64,
    index: &Tensor,
    src: &Tensor,
    reduce: &str,
    #[keyword]
    #[or(true)]
    include_self: bool,
) -> Result<()> {
    input.copy_(&input.scatter_reduce(dim, index, src, reduce, include_self)?)
}

/// Each element of a table, with the values that are sent to it.
#[derive(Clone)]
struct Groups {
    selection: Selection,
    index: [Tensor; 1],
}

impl Groups {
    fn reduce(
        &self,
        table: &Tensor,
        src: &Tensor,
        combine: Combine,
        has_self: bool,
    ) -> Result<Tensor> {
        let out = table.detach().duplicate()?;
        put(&out, &self.selection, &self.index, src, combine)?;
        let selection = self.selection.clone();
        out.record(
            "ScatterReduceBackward",
            [table, src],
            [&self.index[0], table, src, &out],
            move |pass| {
                let groups = Self { selection: selection.clone(), index: [pass.saved(0)?] };
                let (table, src) = (pass.saved(1)?, pass.saved(2)?);
                let (of_table, of_src) = match combine {
                    Combine::Multiply => groups.product_slopes(&table, &src)?,
                    _ => groups.extreme_slopes(&table, &src, &pass.saved(3)?, has_self)?,
                };
                pass.give(0, |pass| pass.grad().mul(&of_table))?;
                pass.give(1, |pass| groups.of_each(pass.grad())?.mul(&of_src))
            },
        )?;
        Ok(out)
    }

    /// For each sent value, its group's element of `table`.
    fn of_each(&self, table: &Tensor) -> Result<Tensor> {
        self.selection.read(table, &self.index)
    }

    fn sums(&self, table: &Tensor, src: &Tensor) -> Result<Tensor> {
        self.selection.spread(src, table.shape(), &self.index)?.add(table)
    }

    /// Ties share the gradient equally.
    fn extreme_slopes(
        &self,
        table: &Tensor,
        src: &Tensor,
        out: &Tensor,
        has_self: bool,
    ) -> Result<(Tensor, Tensor)> {
        let dtype = out.dtype();
        let (own, sent) = (table.eq(out)?.to(dtype)?, src.eq(&self.of_each(out)?)?.to(dtype)?);
        if !has_self {
            self.selection.write(
                &own,
                &self.index,
                &Tensor::scalar(0, dtype)?,
                Combine::Replace,
            )?;
        }
        let ties = self.sums(&own, &sent)?;
        Ok((own.div(&ties)?, sent.div(&self.of_each(&ties)?)?))
    }

    /// The product of a group's other members. Zeros are kept out of the division, and a single
    /// other zero stays a factor, so that second derivatives hold too.
    fn product_slopes(&self, table: &Tensor, src: &Tensor) -> Result<(Tensor, Tensor)> {
        let (own, sent) = (Factors::new(table)?, Factors::new(src)?);
        let all = Factors {
            nonzero: self.reduce(&own.nonzero, &sent.nonzero, Combine::Multiply, true)?,
            zeros: self.sums(&own.zeros, &sent.zeros)?,
            zero_count: self.sums(&own.zero_count, &sent.zero_count)?,
        };
        let all_of_each = Factors {
            nonzero: self.of_each(&all.nonzero)?,
            zeros: self.of_each(&all.zeros)?,
            zero_count: self.of_each(&all.zero_count)?,
        };
        Ok((all.without(&own)?, all_of_each.without(&sent)?))
    }
}

/// A product, with its zeros apart.
struct Factors {
    /// The product of the factors that are not zero.
    nonzero: Tensor,
    /// The sum of those that are, which matters for its derivative.
    zeros: Tensor,
    zero_count: Tensor,
}

impl Factors {
    fn new(factor: &Tensor) -> Result<Self> {
        let is_zero = factor.eq(0)?;
        let (nonzero, zeros) = (is_zero.choose(1, factor)?, is_zero.choose(factor, 0)?);
        Ok(Self { nonzero, zeros, zero_count: is_zero.to(DType::I64)? })
    }

    fn without(&self, one: &Self) -> Result<Tensor> {
        let count = self.zero_count.sub(&one.zero_count)?;
        let zeros = count.eq(1)?.choose(&self.zeros.sub(&one.zeros)?, 0)?;
        self.nonzero.div(&one.nonzero)?.mul(&count.eq(0)?.choose(1, &zeros)?)
    }
}

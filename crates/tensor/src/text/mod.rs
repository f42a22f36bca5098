//! Tensors of strings.
//!
//! An element is a number into its storage's [`Words`], so the kernels that move numbers move
//! strings too, without touching their bytes. Operations refuse strings unless they are marked
//! `text` or `view`.

mod convert;
mod fingerprint;
mod functions;
mod numerals;
mod words;

use std::sync::Arc;

pub use convert::StringsBuilder;
pub(crate) use functions::bucket;
use tensorwood_base::{Result, ensure};
pub use words::Strings;
pub(crate) use words::Words;

use crate::{Buffer, DType, Operand, Tensor, kernel, layout};

/// The strings in one job.
pub(crate) const PIECE: usize = 1 << 12;

/// The keys whose memory is asked for together.
pub(crate) const BATCH: usize = 64;

/// An argument that may stand for strings.
pub(crate) trait MaybeText {
    fn is_text(&self) -> bool;

    /// What `#[op]` begins each operation with.
    #[inline]
    fn refuse_text(&self, op: &str) -> Result<()> {
        if self.is_text() { Err(refusal(op)) } else { Ok(()) }
    }
}

#[cold]
pub(crate) fn refusal(op: &str) -> tensorwood_base::Error {
    tensorwood_base::error!(
        Type: "{op} works on numbers, not strings; see `strings.to_number` and `lookup.Vocabulary`"
    )
}

impl MaybeText for DType {
    #[inline]
    fn is_text(&self) -> bool {
        *self == Self::String
    }
}

impl MaybeText for &Tensor {
    #[inline]
    fn is_text(&self) -> bool {
        self.dtype().is_text()
    }
}

impl MaybeText for Operand<'_> {
    #[inline]
    fn is_text(&self) -> bool {
        self.tensor().is_text()
    }
}

impl MaybeText for &[Tensor] {
    fn is_text(&self) -> bool {
        self.iter().any(|tensor| tensor.is_text())
    }
}

impl<T: MaybeText> MaybeText for Option<T> {
    #[inline]
    fn is_text(&self) -> bool {
        self.as_ref().is_some_and(T::is_text)
    }
}

impl Tensor {
    /// The elements of a tensor of strings, as the numbers that they are stored as.
    fn codes(&self) -> Self {
        Self::new(self.storage().clone(), DType::I64, self.layout().clone(), None)
    }

    /// The strings that this new tensor's elements number in `words`.
    fn numbering(&self, words: Arc<Words>) -> Self {
        self.storage().words.get_or_init(|| words);
        Self::new(self.storage().clone(), DType::String, self.layout().clone(), None)
    }

    fn words(&self) -> &Arc<Words> {
        self.storage().words.get_or_init(Words::none)
    }

    /// For a new tensor whose elements were moved out of `source`: keeps what they mean.
    #[inline]
    pub(crate) fn moved_from(self, source: &Self) -> Self {
        if source.is_text() { self.numbering(source.words().clone()) } else { self }
    }

    /// Itself, or its strings numbered anew, so that its elements can be moved into `target`.
    #[inline]
    pub(crate) fn movable_into(&self, target: &Self) -> Result<Self> {
        if self.is_text() && target.is_text() && !Arc::ptr_eq(self.words(), target.words()) {
            return Ok(target.words().adopt(self)?.numbering(target.words().clone()));
        }
        Ok(self.clone())
    }
    /// Replaces a tensor of strings with a compact copy, once most of its words have been replaced.
    pub(crate) fn forget_overwritten_strings(&mut self) -> Result<()> {
        if self.dtype().is_text() && self.words().len() > 2 * self.numel() {
            let compact = Self::from_strings(self.strings()?.iter(), self.shape())?;
            *self = compact;
        }
        Ok(())
    }
}

/// Joins tensors of strings, as `join` does their numbers.
pub(crate) fn joined(
    tensors: &[Tensor],
    join: impl FnOnce(&[Tensor]) -> Result<Tensor>,
) -> Result<Tensor> {
    let words = tensors[0].words();
    if tensors.iter().all(|tensor| Arc::ptr_eq(tensor.words(), words)) {
        return Ok(
            join(&tensors.iter().map(Tensor::codes).collect::<Vec<_>>())?.numbering(words.clone())
        );
    }
    let words = Words::none();
    let codes: Vec<_> = tensors.iter().map(|tensor| words.adopt(tensor)).collect::<Result<_>>()?;
    Ok(join(&codes)?.numbering(words))
}

/// For each pair of strings, broadcast: -1, 0 or 1 as the first comes before the second by bytes,
/// equals it or comes after.
pub(crate) fn order(op: &str, operands: &[Operand<'_>]) -> Result<Tensor> {
    let [Operand::Tensor(a), Operand::Tensor(b)] = operands else { return Err(refusal(op)) };
    ensure!(a.is_text() && b.is_text(), Type: "{op} cannot compare {} with {}", a.dtype(), b.dtype());
    let shape = layout::broadcast(a.shape(), b.shape())?;
    let (a, b) = (a.expand_to(&shape)?, b.expand_to(&shape)?);
    let (a, b, mut out) = (a.strings()?, b.strings()?, Buffer::<i8>::new(layout::count(&shape)?)?);
    kernel::cpu(out.len() * 4)?.for_each(out.chunks_mut(PIECE).enumerate(), |(piece, out)| {
        let pairs = a.iter_from(piece * PIECE).zip(b.iter_from(piece * PIECE));
        out.iter_mut().zip(pairs).for_each(|(out, (a, b))| *out = a.cmp(b) as i8);
    })?;
    Ok(out.into_tensor(&shape))
}

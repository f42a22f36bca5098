//! Formulas as a list of steps.

use std::sync::OnceLock;

use foldhash::{HashMap, HashMapExt};
use smallvec::SmallVec;
use tensorwood_base::Result;
use tensorwood_base::simd::Level;

use crate::primitive::Primitive;
use crate::{Expr, Kernel, Lane, Number, Source};

/// The values of one of a formula's inputs.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a, T> {
    /// A value for each element.
    Each(&'a [T]),
    /// One value for all of them.
    All(T),
}

/// One operation. Its operands are the positions of earlier ones.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub primitive: Primitive,
    pub operands: SmallVec<[usize; 3]>,
}

/// Formulas that are evaluated together, and compute what they share once.
#[derive(Debug)]
pub struct Program {
    /// No step appears twice, and a result needs each.
    pub(crate) steps: Vec<Step>,
    pub(crate) results: Vec<usize>,
    kernels: [OnceLock<Result<Kernel>>; Lane::COUNT],
}

impl Program {
    /// Prepares the formulas. Their loops are chosen or written when they first run.
    pub fn new(formulas: impl IntoIterator<Item = Expr>) -> Self {
        let formulas: Vec<_> = formulas.into_iter().collect();
        let (mut steps, mut of_step, mut of_part) = (Vec::new(), HashMap::new(), HashMap::new());
        // The first result comes last if it can, which lets it overwrite an input.
        for part in Expr::parts(formulas.iter().rev(), Expr::bare) {
            let operands = part.operands().iter().map(|part| of_part[&part.bare().identity()]);
            let step = Step { primitive: part.primitive(), operands: operands.collect() };
            let position = *of_step.entry(step).or_insert_with_key(|step| {
                steps.push(step.clone());
                steps.len() - 1
            });
            of_part.insert(part.identity(), position);
        }
        let results = formulas.iter().map(|formula| of_part[&formula.bare().identity()]).collect();
        Self { steps, results, kernels: Default::default() }
    }

    /// Whether any result depends on the input at `index`.
    pub fn reads(&self, index: usize) -> bool {
        self.steps.iter().any(|step| step.primitive == Primitive::Input(index))
    }

    /// The loops that evaluate this in `lane`.
    ///
    /// # Errors
    ///
    /// If a step has no meaning there, as `exp` has none for integers.
    #[inline]
    pub fn kernel(&self, lane: Lane) -> Result<&Kernel> {
        let kernel = self.kernels[lane as usize].get_or_init(|| Kernel::new(self, lane));
        kernel.as_ref().map_err(Clone::clone)
    }

    /// Fills each of `results` with its formula's values.
    ///
    /// # Errors
    ///
    /// As [`kernel`](Self::kernel).
    ///
    /// # Panics
    ///
    /// Unless there is a result for each formula, all of one length, and every input that the
    /// formulas use is present and at least as long.
    #[expect(unsafe_code, reason = "kernels take pointers, so that a result may replace an input")]
    pub fn run<T: Number>(
        &self,
        level: Level,
        inputs: &[Input<'_, T>],
        results: &mut [&mut [T]],
    ) -> Result<()> {
        let len = results.first().map_or(0, |result| result.len());
        assert!(results.iter().all(|result| result.len() == len), "results share one length");
        let source = |input: &Input<'_, T>| match *input {
            Input::Each(values) => Source::Each(values[..len].as_ptr().cast()),
            Input::All(value) => Source::all(value),
        };
        let sources: SmallVec<[_; 8]> = inputs.iter().map(source).collect();
        let results: SmallVec<[_; 4]> =
            results.iter_mut().map(|result| result.as_mut_ptr().cast()).collect();
        // SAFETY: every pointer comes from a slice of `len` numbers of the lane, and the results
        // are borrowed exclusively.
        unsafe { self.kernel(T::LANE)?.run(level, &sources, &results, len) };
        Ok(())
    }
}

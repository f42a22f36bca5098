//! What is learnt of a column before it is encoded.

use tensorwood_base::simd::Level;
use tensorwood_base::{Result, dispatch, ensure};
use tensorwood_collective::Group;
use tensorwood_table::{MAX_CATEGORIES, Schema};

use super::sketch::{Sampling, Sketch};
use super::{Cuts, Shape};

pub(super) struct Survey<'a> {
    pub feature: usize,
    /// Until it has given the cuts, with whether they are lossless.
    sketch: Option<Sketch<'a>>,
    cuts: Option<(Cuts, bool)>,
    passes: usize,
    /// Values that are not missing.
    present: usize,
    /// For categories, the least and the greatest code.
    codes: Option<(f32, f32)>,
}

impl<'a> Survey<'a> {
    /// It learns the cuts too if there is a `sampling`. About this many `values` are to come.
    pub fn new(
        schema: &Schema,
        sampling: Option<&'a Sampling<'a>>,
        feature: usize,
        values: usize,
    ) -> Self {
        let is_categorical = schema.kind(feature).is_categorical();
        let sketch = sampling.map(|all| Sketch::new(all, is_categorical, values));
        let codes = is_categorical.then_some((0.0, 0.0));
        Self { feature, sketch, cuts: None, passes: 0, present: 0, codes }
    }

    /// Whether it needs a pass over the column.
    pub fn is_open(&self) -> bool {
        self.passes == 0 || self.sketch.is_some()
    }

    pub fn add(&mut self, level: Level, rows: impl Iterator<Item = usize> + Clone, values: &[f32]) {
        dispatch!(level, _simd => {
            self.present += values.iter().filter(|value| !value.is_nan()).count();
            if let Some(sketch) = &mut self.sketch {
                sketch.add(rows, values);
            }
        });
        if let Some(codes) = &mut self.codes {
            *codes =
                values.iter().fold(*codes, |(low, high), &code| (low.min(code), high.max(code)));
        }
    }

    /// Makes each of `surveys` what it would be after a pass over all the workers' rows.
    pub fn pool(group: &Group, surveys: &mut [&mut Self]) -> Result<()> {
        if group.is_alone() {
            return Ok(());
        }
        let mut present = Vec::from_iter(surveys.iter().map(|survey| survey.present));
        let mut codes: Vec<[f32; 2]> =
            surveys.iter().map(|survey| survey.codes.unwrap_or_default().into()).collect();
        group.reduce(&mut present, |a, b| a + b)?;
        group.reduce(&mut codes, |a, b| [a[0].min(b[0]), a[1].max(b[1])])?;
        for ((survey, present), codes) in surveys.iter_mut().zip(present).zip(codes) {
            (survey.present, survey.codes) = (present, survey.codes.and(Some(codes.into())));
        }
        let sketches = surveys.iter_mut().filter_map(|survey| survey.sketch.as_mut());
        Sketch::pool(group, &mut Vec::from_iter(sketches))
    }

    pub fn end_pass(&mut self) {
        self.passes += 1;
        self.cuts = self.sketch.as_mut().and_then(Sketch::end_pass);
        if self.cuts.is_some() {
            self.sketch = None;
        } else if self.sketch.is_some() {
            self.present = 0;
        }
    }

    /// The cuts, learnt or `given`, and the shape of a column of this many rows.
    pub fn finish(self, given: Option<&[Cuts]>, rows: usize) -> Result<(Cuts, Shape)> {
        let given = || (given.expect("cuts are sketched or given")[self.feature].clone(), false);
        let (cuts, is_lossless) = self.cuts.unwrap_or_else(given);
        let (least, greatest) = self.codes.unwrap_or_default();
        ensure!(
            least >= 0.0 && greatest < MAX_CATEGORIES as f32,
            "column {} holds category codes, which must be from 0 to {}, but it has {}",
            self.feature,
            MAX_CATEGORIES - 1,
            if least < 0.0 { least } else { greatest },
        );
        let shape = Shape::new(&cuts, greatest as u32 + 1, self.present < rows, is_lossless);
        Ok((cuts, shape))
    }
}

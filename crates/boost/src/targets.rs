//! What a model is fitted to and judged by.

/// The labels and weights of some rows, all finite.
#[derive(Clone, Copy, Debug)]
pub struct Targets<'a> {
    /// The number of rows.
    pub rows: usize,
    /// One run of `rows` labels for each target.
    pub labels: &'a [f32],
    /// A weight for each row: none negative, and not all zero.
    pub weights: Option<&'a [f32]>,
}

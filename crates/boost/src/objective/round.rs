//! What gradients depend on besides margins and targets.

/// One round of training, as an objective sees it.
#[derive(Clone, Debug, Default)]
pub struct Round {
    /// How many came before. It decides which pairs of documents are sampled.
    pub index: usize,
    /// The estimate so far, which unbiased ranking replaces with a better one.
    pub position_bias: PositionBias,
}

/// How each position in a list of results sways its clicks, relative to the first. It is empty
/// until a round with `lambdarank_unbiased` has estimated it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PositionBias {
    /// For the better document of a pair: XGBoost's `ti+`.
    pub better: Vec<f32>,
    /// For the worse: XGBoost's `tj-`.
    pub worse: Vec<f32>,
}

//! The labels that an objective or a metric is defined for.

use std::fmt::Display;

use tensorwood_base::{Result, bail, ensure};

use super::Targets;

/// The greatest grade whose exponential gain XGBoost can hold.
const HIGHEST_GRADE: usize = 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Any,
    /// From 0 to 1.
    Share,
    /// From 0 up.
    Amount,
    Positive,
    AboveMinusOne,
    /// 0 or 1.
    Binary,
    /// Degrees of relevance, as exponents.
    Grade,
    /// The numbers of this many classes.
    Classes(usize),
    /// Bounds on a time, in place of labels.
    Interval,
}

impl Domain {
    /// NDCG's, with or without `ndcg_exp_gain`.
    pub fn of_gains(is_exponential: bool) -> Self {
        if is_exponential { Self::Grade } else { Self::Any }
    }

    /// Checks that `user` has labels, and that those whose weight is not zero are in the domain.
    pub fn check(self, user: impl Display, targets: &Targets<'_>) -> Result<()> {
        if self == Self::Interval {
            return check_intervals(user, targets);
        }
        ensure!(
            targets.rows == 0 || !targets.labels.is_empty(),
            "{user} needs labels, but the data has none"
        );
        let invalid = match self {
            Self::Any | Self::Interval => None,
            Self::Share => find_invalid(targets, |label| label.clamp(0.0, 1.0) == label),
            Self::Amount => find_invalid(targets, |label| label >= 0.0),
            Self::Positive => find_invalid(targets, |label| label > 0.0),
            Self::AboveMinusOne => find_invalid(targets, |label| label > -1.0),
            Self::Binary => find_invalid(targets, is_whole_below(2)),
            Self::Grade => find_invalid(targets, is_whole_below(HIGHEST_GRADE + 1)),
            Self::Classes(count) => find_invalid(targets, is_whole_below(count)),
        };
        let Some((row, label)) = invalid else { return Ok(()) };
        let (wanted, fix) = self.explanation();
        bail!("{user} needs labels {wanted}, but row {row} has {label}; recode the labels{fix}")
    }

    fn explanation(self) -> (String, &'static str) {
        let whole = |last: usize| format!("that are whole numbers from 0 to {last}");
        match self {
            Self::Any | Self::Interval => Default::default(),
            Self::Share => {
                ("from 0 to 1".into(), ", or use `multi:softprob` for more than two classes")
            }
            Self::Amount => ("from 0 up".into(), ", or use `reg:squarederror`"),
            Self::Positive => ("above 0".into(), ", or use `reg:tweedie`, which takes zeros"),
            Self::AboveMinusOne => ("above -1".into(), ", or use `reg:squarederror`"),
            Self::Binary => ("of 0 or 1".into(), ", or use NDCG for degrees of relevance"),
            Self::Grade => {
                (whole(HIGHEST_GRADE), ". Set `ndcg_exp_gain` to false to take them as the gains")
            }
            Self::Classes(count) => (whole(count.saturating_sub(1)), ", or raise `num_class`"),
        }
    }
}

fn is_whole_below(count: usize) -> impl Fn(f32) -> bool {
    // Past 2²³ an `f32` has no fraction, so this rounds without a call to the C library.
    let is_whole = |label: f32| label + 8_388_608.0 - 8_388_608.0 == label;
    move |label| (label >= 0.0) & (label < count as f32) & is_whole(label)
}

/// The row and value of the first label that counts and is not `valid`.
fn find_invalid(targets: &Targets<'_>, valid: impl Fn(f32) -> bool) -> Option<(usize, f32)> {
    // With no early exit, this first pass vectorises.
    if targets.labels.iter().fold(true, |all, &label| all & valid(label)) {
        return None;
    }
    let mut labels = targets.runs().flat_map(|labels| labels.iter().copied().enumerate());
    labels.find(|&(row, label)| !valid(label) && targets.weight(row) != 0.0)
}

fn check_intervals(user: impl Display, targets: &Targets<'_>) -> Result<()> {
    let Some([lower, upper]) = targets.bounds else {
        bail!("{user} needs `label_lower_bound` and `label_upper_bound`; give the data both")
    };
    let is_valid =
        |(&lower, &upper): (&f32, &f32)| (lower <= upper) & (upper > 0.0) & (lower < f32::INFINITY);
    let rows = || lower.iter().zip(upper).map(is_valid);
    if rows().fold(true, |all, is_valid| all & is_valid) {
        return Ok(());
    }
    match rows().enumerate().find(|&(row, is_valid)| !is_valid && targets.weight(row) != 0.0) {
        Some((row, _)) => bail!(
            "{user} needs bounds that enclose a positive, finite time, but row {row} runs from {} \
             to {}; drop or fix that row",
            lower[row],
            upper[row]
        ),
        None => Ok(()),
    }
}

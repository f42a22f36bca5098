//! Parameters that choose among a few named values.

use std::fmt::{self, Display};

/// A value that has a word in XGBoost's parameters.
pub(crate) trait Worded: Copy + PartialEq + 'static {
    /// A value's first word is its usual one.
    const WORDS: &'static [(&'static str, Self)];
}

/// Defines enums whose first variant is the default.
macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $($word:literal)|+,)+ })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$about])* $variant),+ }

        impl Worded for $name {
            const WORDS: &'static [(&'static str, Self)] = &[$($(($word, Self::$variant)),+),+];
        }

        impl Default for $name {
            fn default() -> Self {
                Self::WORDS[0].1
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => [$($word),+][0]),+ })
            }
        }
    )*};
}

choices! {
    /// The kind of model.
    Booster {
        /// A sum of trees. Dropout needs only its own parameters.
        Trees = "gbtree" | "dart",
        /// A weight for each column.
        Linear = "gblinear",
    }

    /// Which thresholds a split may have.
    TreeMethod {
        /// The same as `Hist`.
        Auto = "auto",
        /// Quantiles of each column, taken once.
        Hist = "hist",
        /// Quantiles weighted by the Hessians, taken anew as those change.
        Approx = "approx",
        /// Every point halfway between two of a node's values.
        Exact = "exact",
    }

    /// A step that each round takes.
    Updater {
        /// Grows a tree as [`TreeMethod::Hist`].
        GrowHist = "grow_quantile_histmaker" | "grow_gpu_hist",
        /// Grows a tree as [`TreeMethod::Approx`].
        GrowApprox = "grow_histmaker" | "grow_gpu_approx",
        /// Grows a tree as [`TreeMethod::Exact`], whatever `gamma` is.
        GrowExact = "grow_colmaker",
        /// Removes, from the leaves up, splits that gain less than `gamma` or lie below `max_depth`.
        Prune = "prune",
        /// Takes a tree's statistics, and with `refresh_leaf` its leaves, from the training data.
        Refresh = "refresh",
        /// Moves each linear weight in turn, as `CoordinateDescent` does.
        Shotgun = "shotgun",
        /// Moves the linear weights that `feature_selector` picks, one at a time.
        CoordinateDescent = "coord_descent",
    }

    /// Where a round's trees come from.
    ProcessType {
        /// They are grown.
        Grow = "default",
        /// They are the model's own, which the updaters revise from the first round on.
        Revise = "update",
    }

    /// Which leaf a tree splits next.
    GrowPolicy {
        /// The shallowest.
        Depthwise = "depthwise",
        /// The one with the greatest gain.
        Lossguide = "lossguide",
    }

    /// How trees serve several outputs.
    MultiStrategy {
        /// Each output has trees of its own.
        OneOutputPerTree = "one_output_per_tree",
        /// Each leaf has a value for every output.
        MultiOutputTree = "multi_output_tree",
    }

    /// How `subsample` picks rows.
    SamplingMethod {
        /// All are equally likely.
        Uniform = "uniform",
        /// Rows with large gradients are likelier, and weigh less to make up for it.
        GradientBased = "gradient_based",
    }

    /// Where splits send missing values.
    DefaultDirection {
        /// Whichever way gains more.
        Learn = "learn",
        /// Always left.
        Left = "left",
        /// Always right.
        Right = "right",
    }

    /// How dropout picks trees.
    SampleType {
        /// All are equally likely.
        Uniform = "uniform",
        /// In proportion to their weights.
        Weighted = "weighted",
    }

    /// What a new tree weighs after dropout.
    NormalizeType {
        /// As much as each dropped tree.
        Tree = "tree",
        /// As much as all of them.
        Forest = "forest",
    }

    /// The order in which a round moves linear weights.
    FeatureSelector {
        /// By column.
        Cyclic = "cyclic",
        /// Each once, at random.
        Shuffle = "shuffle",
        /// At random, with replacement.
        Random = "random",
        /// Always the one that would move furthest.
        Greedy = "greedy",
        /// By how far each would move at the start of the round.
        Thrifty = "thrifty",
    }

    /// The distribution of the noise in the logarithm of a survival time.
    AftDistribution {
        /// Normal.
        Normal = "normal",
        /// Logistic.
        Logistic = "logistic",
        /// The minimum extreme value distribution.
        Extreme = "extreme",
    }

    /// How a ranking objective picks pairs of documents.
    PairMethod {
        /// All pairs with a document among the highest ranked.
        TopK = "topk",
        /// Some for each document, at random.
        Mean = "mean",
    }
}

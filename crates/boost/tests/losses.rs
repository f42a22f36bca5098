//! Objectives and metrics against plain `f64` definitions.

use std::iter::zip;

use fastrand::Rng;
use tensorwood_base::{Cpu, knobs, warning};
use tensorwood_boost::{GradientPair, Metric, Objective, Params, Round, Targets};

const METRICS: [&str; 18] = [
    "rmse",
    "rmsle",
    "mae",
    "mape",
    "mphe",
    "logloss",
    "error",
    "error@0.7",
    "merror",
    "mlogloss",
    "auc",
    "aucpr",
    "ams@0",
    "ams@0.15",
    "poisson-nloglik",
    "gamma-nloglik",
    "gamma-deviance",
    "tweedie-nloglik@1.2",
];

fn cpu() -> Cpu {
    Cpu::new(0).unwrap()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[track_caller]
fn assert_close(ours: impl Into<f64>, exact: f64) {
    let ours = ours.into();
    assert!(
        ours == exact || (ours - exact).abs() <= 3e-6 * exact.abs().max(1.0),
        "{ours} is not {exact}"
    );
}

/// Rows with margins that often tie, and weights that are often zero.
#[derive(Clone)]
struct Case {
    params: Params,
    rows: usize,
    margins: Vec<f32>,
    labels: Vec<f32>,
    weights: Option<Vec<f32>>,
}

impl Case {
    fn new(objective: Objective, outputs: usize, rows: usize, is_weighted: bool) -> Self {
        let mut random = Rng::with_seed(rows as u64);
        let num_class = if objective.is_multiclass() { outputs } else { 0 };
        let least = if objective == Objective::SquaredError { 0 } else { -150 };
        let margins = (0..rows * outputs).map(|_| random.i32(least..150) as f32 / 64.0).collect();
        let label = |random: &mut Rng| match objective {
            _ if num_class > 0 => random.usize(..outputs) as f32,
            Objective::SquaredError | Objective::RegLogistic => random.u8(1..=8) as f32 / 8.0,
            _ => random.bool().into(),
        };
        let labels = (0..rows * outputs / num_class.max(1)).map(|_| label(&mut random)).collect();
        let weights =
            is_weighted.then(|| (0..rows).map(|_| (4.0 * random.f32() - 1.0).max(0.0)).collect());
        Self {
            params: Params { objective, num_class, ..Params::default() },
            rows,
            margins,
            labels,
            weights,
        }
    }

    fn all(rows: usize) -> impl Iterator<Item = Self> {
        // The Python tests compare the others with XGBoost and SciPy.
        let defined_here = [
            Objective::SquaredError,
            Objective::RegLogistic,
            Objective::BinaryLogistic,
            Objective::BinaryLogitRaw,
            Objective::Softmax,
            Objective::Softprob,
        ];
        let shapes = defined_here.into_iter().flat_map(|objective| {
            [(objective, 1 + usize::from(objective.is_multiclass())), (objective, 3)]
        });
        shapes.flat_map(move |(objective, outputs)| {
            [false, true].map(|weighted| Self::new(objective, outputs, rows, weighted))
        })
    }

    fn targets(&self) -> Targets<'_> {
        Targets {
            rows: self.rows,
            labels: &self.labels,
            weights: self.weights.as_deref(),
            ..Targets::default()
        }
    }

    fn outputs(&self) -> usize {
        self.margins.len() / self.rows
    }

    fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row].into())
    }

    /// The target of one output, and the mean that its margin stands for.
    fn label_and_mean(&self, output: usize, row: usize) -> (f64, f64) {
        let margin = |output: usize| f64::from(self.margins[output * self.rows + row]);
        if self.params.objective.is_multiclass() {
            let total: f64 = (0..self.outputs()).map(|class| margin(class).exp()).sum();
            return ((self.labels[row] == output as f32).into(), margin(output).exp() / total);
        }
        let is_linear = self.params.objective == Objective::SquaredError;
        (
            self.labels[output * self.rows + row].into(),
            if is_linear { margin(output) } else { sigmoid(margin(output)) },
        )
    }

    /// The weighted mean over rows.
    fn mean(&self, term: impl Fn(usize) -> f64) -> f64 {
        let sum = |term: &dyn Fn(usize) -> f64| {
            (0..self.rows).map(|row| self.weight(row) * term(row)).sum::<f64>()
        };
        sum(&term) / sum(&|_| 1.0)
    }

    fn gradients(&self) -> Vec<GradientPair> {
        let mut out = vec![GradientPair::default(); self.margins.len()];
        self.params
            .objective
            .gradients(
                cpu(),
                &self.params,
                &self.margins,
                &self.targets(),
                &mut Round::default(),
                &mut out,
            )
            .unwrap();
        out
    }

    fn base_score(&self) -> Vec<f32> {
        self.params.objective.estimate_base_score(cpu(), &self.params, &self.targets()).unwrap()
    }

    fn score(&self, metric: &str) -> tensorwood_base::Result<f64> {
        metric.parse::<Metric>()?.evaluate(cpu(), &self.params, &self.margins, &self.targets())
    }

    /// The bits of every reduction over its rows.
    fn reductions(&self) -> Vec<u64> {
        let min_gain = self.params.objective.min_gain(cpu(), &self.targets()).unwrap();
        let scores = METRICS.into_iter().filter_map(|metric| self.score(metric).ok());
        scores
            .chain(self.base_score().into_iter().map(f64::from))
            .chain([min_gain])
            .map(f64::to_bits)
            .collect()
    }

    fn take(&self, rows: &[usize]) -> Self {
        let take = |values: &Vec<f32>| {
            values.chunks(self.rows).flat_map(|run| rows.iter().map(|&row| run[row])).collect()
        };
        let (margins, labels, weights) =
            (take(&self.margins), take(&self.labels), self.weights.as_ref().map(take));
        Self { params: self.params.clone(), rows: rows.len(), margins, labels, weights }
    }
}

#[test]
fn gradients_match_their_definitions() {
    for (mut case, scale) in Case::all(700).flat_map(|case| [(case.clone(), 1.0), (case, 2.5)]) {
        case.params.scale_pos_weight = scale;
        let objective = case.params.objective;
        for (at, pair) in case.gradients().into_iter().enumerate() {
            let (label, mean) = case.label_and_mean(at / case.rows, at % case.rows);
            let is_scaled = label == 1.0 && !objective.is_multiclass();
            let weight = case.weight(at % case.rows) * if is_scaled { scale.into() } else { 1.0 };
            let curvature = match objective {
                Objective::SquaredError => 1.0,
                Objective::Softmax | Objective::Softprob => 2.0 * mean * (1.0 - mean),
                _ => mean * (1.0 - mean),
            };
            assert_close(pair.gradient, (mean - label) * weight);
            assert_close(pair.hessian, curvature * weight);
            assert!(weight > 0.0 || pair == GradientPair::default());
        }
    }
}

#[test]
fn transforms_match_their_definitions() {
    for case in Case::all(70) {
        let (objective, outputs) = (case.params.objective, case.outputs());
        let margin = |at: usize| case.margins[at % outputs * case.rows + at / outputs];
        let mut values: Vec<_> = (0..case.margins.len()).map(margin).collect();
        let columns = objective.transform(cpu().level(), &mut values, outputs);
        for (at, &value) in values[..case.rows * columns].iter().enumerate() {
            let expected = match objective {
                Objective::BinaryLogitRaw => margin(at).into(),
                Objective::Softmax => likeliest(&case, at) as f64,
                _ => case.label_and_mean(at % outputs, at / outputs).1,
            };
            assert_close(value, expected);
        }
        assert_eq!(columns, if objective == Objective::Softmax { 1 } else { outputs });
    }
}

fn likeliest(case: &Case, row: usize) -> usize {
    let margin = |class: usize| case.margins[class * case.rows + row];
    (0..case.outputs()).min_by(|&a, &b| margin(b).total_cmp(&margin(a))).unwrap()
}

#[test]
fn intercepts_match_their_definitions() {
    for case in Case::all(700) {
        let means: Vec<_> = (0..case.outputs())
            .map(|output| case.mean(|row| case.label_and_mean(output, row).0))
            .collect();
        let logs = means.iter().map(|share| (share + 1e-6).ln());
        let centre = logs.clone().sum::<f64>() / means.len() as f64;
        for (score, (&mean, log)) in zip(case.base_score(), zip(&means, logs)) {
            assert_close(
                score,
                if case.params.objective.is_multiclass() { log - centre } else { mean },
            );
        }
    }
    let mut case = Case::new(Objective::BinaryLogistic, 1, 700, true);
    case.params.scale_pos_weight = 3.0;
    let share = case.mean(|row| case.labels[row].into());
    let step = (3.0 * share - (1.0 - share)) * 0.5 / ((3.0 * share + (1.0 - share)) * 0.25);
    assert_close(case.base_score()[0], sigmoid(step));
    assert_close(Objective::BinaryLogistic.base_margins(&case.base_score()).unwrap()[0], step);
    assert!(
        Objective::BinaryLogistic
            .base_margins(&[0.0, 1.0])
            .unwrap()
            .iter()
            .all(|margin| margin.abs() < 14.0)
    );
}

#[test]
fn means_match_their_definitions() {
    for case in Case::all(700).filter(|case| case.params.objective != Objective::BinaryLogitRaw) {
        let mean = |loss: &dyn Fn(f64, f64) -> f64| {
            let losses = |row| {
                (0..case.outputs())
                    .map(|output| case.label_and_mean(output, row))
                    .map(|(y, p)| loss(y, p))
                    .sum()
            };
            case.mean(losses) / (case.labels.len() / case.rows) as f64
        };
        let check = |metric, expected| assert_close(case.score(metric).unwrap(), expected);
        if case.params.objective.is_multiclass() {
            check("mlogloss", mean(&|y, p| -y * p.ln()));
            check(
                "merror",
                case.mean(|row| (likeliest(&case, row) as f32 != case.labels[row]).into()),
            );
            continue;
        }
        check("rmse", mean(&|y, p| (y - p).powi(2)).sqrt());
        check("rmsle", mean(&|y, p| (y.ln_1p() - p.ln_1p()).powi(2)).sqrt());
        check("mae", mean(&|y, p| (y - p).abs()));
        check("mphe", mean(&|y, p| (y - p).hypot(1.0) - 1.0));
        check("error@0.7", mean(&|y, p| if p > 0.7 { 1.0 - y } else { y }));
        match case.params.objective {
            Objective::SquaredError => check("mape", mean(&|y, p| (1.0 - p / y).abs())),
            _ => check("logloss", mean(&|y, p| -y * p.ln() - (1.0 - y) * (1.0 - p).ln())),
        }
    }
}

#[test]
fn areas_match_their_definitions() {
    for case in Case::all(600).filter(|case| case.outputs() == 3) {
        let (mut roc, mut shares, mut precision) = (0.0, 0.0, 0.0);
        for output in 0..3 {
            let rows =
                (0..case.rows).map(|row| (case.label_and_mean(output, row), case.weight(row)));
            let rows: Vec<_> =
                rows.map(|((y, p), weight)| (p as f32, [y * weight, (1.0 - y) * weight])).collect();
            let mass = |keep: &dyn Fn(f32) -> bool| {
                rows.iter()
                    .filter(|row| keep(row.0))
                    .fold([0.0; 2], |sum, (_, own)| [sum[0] + own[0], sum[1] + own[1]])
            };
            let [positives, negatives] = mass(&|_| true);
            let share = if case.params.objective.is_multiclass() { positives } else { 1.0 };
            shares += share;
            for &(score, [positive, negative]) in rows.iter().filter(|(_, own)| *own != [0.0; 2]) {
                let (above, tied) = (mass(&|other| other > score), mass(&|other| other == score));
                roc += share * negative * (above[0] + tied[0] / 2.0) / positives / negatives;
                let at = |part: f64| {
                    (above[0] + part * tied[0]) / (above[0] + above[1] + part * (tied[0] + tied[1]))
                };
                let integral =
                    (0..50).map(|step| at((f64::from(step) + 0.5) / 50.0)).sum::<f64>() / 50.0;
                precision += positive / positives * integral / 3.0;
            }
        }
        // Rounding may split a tie between classes' probabilities.
        let slack = if case.params.objective.is_multiclass() { 1e-4 } else { 1e-6 };
        assert!((case.score("auc").unwrap() - roc / shares).abs() < slack);
        assert!((case.score("aucpr").unwrap() - precision).abs() < slack);
    }
}

#[test]
fn order_and_weightless_rows_change_no_bit() {
    for mut case in Case::all(1500).filter(|case| case.weights.is_some()) {
        let mut kept: Vec<_> = (0..case.rows).filter(|&row| case.weight(row) > 0.0).collect();
        Rng::with_seed(1).shuffle(&mut kept);
        let weightless = (0..case.rows).find(|&row| case.weight(row) == 0.0).unwrap();
        case.labels[weightless] = -7.5;
        case.params.objective.check_labels(&case.params, &case.targets()).unwrap();
        assert_eq!(case.reductions(), case.take(&kept).reductions());
        case.weights = Some((0..case.rows).map(|row| (case.weight(row) > 0.0).into()).collect());
        assert_eq!(case.reductions(), Case { weights: None, ..case.take(&kept) }.reductions());
    }
}

#[test]
fn threads_and_simd_levels_change_no_bit() {
    for case in [
        Case::new(Objective::BinaryLogistic, 1, 200_001, true),
        Case::new(Objective::Softprob, 3, 20_001, false),
        Case::new(Objective::Tweedie, 1, 20_001, true),
    ] {
        let results = [(1, "scalar"), (2, "avx2"), (7, "auto")].map(|(threads, simd)| {
            let _guards =
                [knobs::patch("threads", threads).unwrap(), knobs::patch("simd", simd).unwrap()];
            (case.reductions(), case.gradients())
        });
        assert!(results.iter().all(|result| *result == results[0]));
    }
}

#[test]
fn labels_may_be_huge_or_tiny() {
    let scaled = |factor: f32| {
        let mut case = Case::new(Objective::SquaredError, 1, 100, true);
        case.labels.iter_mut().chain(&mut case.margins).for_each(|value| *value *= factor);
        case
    };
    assert_close(scaled(1e20).score("rmse").unwrap() / 1e20, scaled(1.0).score("rmse").unwrap());
    assert!(scaled(1e20).gradients().iter().all(|pair| pair.gradient.is_finite()));
    let min_gain =
        |factor| Objective::SquaredError.min_gain(cpu(), &scaled(factor).targets()).unwrap();
    assert_eq!([0.0, 1.0, 1e20].map(min_gain), [1e-6; 3]);
    assert_close(min_gain(1e-5) / min_gain(1e-2) * 1e6, 1.0);
}

#[test]
fn unsuitable_labels_are_refused_by_row() {
    for (objective, label) in [
        (Objective::BinaryLogistic, 2.0),
        (Objective::Softprob, 3.0),
        (Objective::Softprob, 0.5),
        (Objective::Softmax, -1.0),
    ] {
        let mut case = Case::new(objective, 3, 20, false);
        case.labels[11] = label;
        for refusal in [
            objective.check_labels(&case.params, &case.targets()).unwrap_err(),
            case.score("auc").unwrap_err(),
        ] {
            assert!(refusal.to_string().contains(&format!("row 11 has {label}")), "{refusal}");
        }
    }
    assert!(Case::new(Objective::Softprob, 3, 20, false).score("logloss").is_err());
    assert!(Case::new(Objective::BinaryLogistic, 1, 20, false).score("merror").is_err());
    let one_class =
        Case { labels: vec![1.0; 20], ..Case::new(Objective::BinaryLogistic, 1, 20, false) };
    let (area, warnings) = warning::capture(|| one_class.score("auc").unwrap());
    assert!(area.is_nan() && warnings.len() == 1);
}

#[test]
fn the_log_loss_of_raw_margins_is_that_of_their_probabilities() {
    let [raw, plain] = [Objective::BinaryLogitRaw, Objective::BinaryLogistic]
        .map(|objective| Case::new(objective, 1, 50, true));
    assert_eq!(raw.score("logloss").unwrap(), plain.score("logloss").unwrap());
}

//! The losses of `nn.functional`, as formulas of one row.
//!
//! Their kernels clamp and validate. Here each is written plainly, so that it is made stable together
//! with whatever comes before it.

use std::f64::consts::TAU;
use std::iter::zip;

use tensorwood_base::Result;
use tensorwood_expr::Expr;
use tensorwood_tensor::{Operand, Tensor};

use super::lower::{Shadows, sum};
use super::operations::{Call, chosen, log_softmax};

fn huber(error: Expr, delta: f64) -> Expr {
    let slope = error.max(-delta).min(delta);
    (&slope * (&error - &slope * 0.5)).with_slopes([(&error, slope)])
}

impl Shadows {
    pub fn standard_loss(&mut self, call: Call<'_>, result: &Tensor) -> Result<()> {
        let losses = match call.name() {
            "cross_entropy" | "nll_loss" => self.of_classes(call)?,
            _ => self.of_elements(call)?,
        };
        match call.get("reduction")? {
            "none" => self.set(result, losses),
            reduction => self.set_total(result, &losses, reduction == "mean"),
        }
    }

    /// The elements of an argument in this shape, or `absent` for each.
    fn argument(
        &mut self,
        call: Call<'_>,
        name: &str,
        shape: &[usize],
        absent: f64,
    ) -> Result<Vec<Expr>> {
        let all = |number: f64| Ok(vec![number.into(); shape.iter().product()]);
        match call.get(name)? {
            Some(Operand::Tensor(tensor)) => self.spread(tensor, shape),
            Some(Operand::Scalar(number)) => all(number.to_f64()),
            None => all(absent),
        }
    }

    fn of_elements(&mut self, call: Call<'_>) -> Result<Vec<Expr>> {
        let shape = call.get::<&Tensor>("input").or_else(|_| call.refusal())?.shape();
        let [input, target, weight, pos_weight, variance] =
            ["input", "target", "weight", "pos_weight", "var"]
                .map(|name| self.argument(call, name, shape, 1.0));
        let (input, target, weight) = (input?, target?, weight?);
        let (pos_weight, variance) = (pos_weight?, variance?);
        let loss = |at: usize| {
            let (x, y) = (&input[at], &target[at]);
            let loss = match call.name() {
                "mse_loss" => (x - y).square(),
                "l1_loss" => (x - y).abs(),
                "huber_loss" => huber(x - y, call.get("delta")?),
                "smooth_l1_loss" => match call.get("beta")? {
                    0.0 => (x - y).abs(),
                    beta => huber(x - y, beta) / beta,
                },
                "binary_cross_entropy" => -(y * x.ln() + (1.0 - y) * (1.0 - x).ln()),
                "binary_cross_entropy_with_logits" => {
                    -(&pos_weight[at] * y * x.sigmoid().ln() + (1.0 - y) * (-x).sigmoid().ln())
                }
                "soft_margin_loss" => -(x * y).sigmoid().ln(),
                "poisson_nll_loss" if !call.get::<bool>("full")? => match call.get("log_input")? {
                    true => x.exp() - y * x,
                    false => x - y * (x + call.get::<f64>("eps")?).ln(),
                },
                "gaussian_nll_loss" => {
                    let given = &variance[at];
                    let variance =
                        given.max(call.get::<f64>("eps")?).with_slopes([(given, 1.0.into())]);
                    let constant = if call.get("full")? { TAU.ln() } else { 0.0 };
                    (variance.ln() + (x - y).square() / variance + constant) * 0.5
                }
                _ => return call.refusal(),
            };
            Ok(loss * &weight[at])
        };
        (0..input.len()).map(loss).collect()
    }

    fn of_classes(&mut self, call: Call<'_>) -> Result<Vec<Expr>> {
        let (input, target): (&Tensor, &Tensor) = (call.get("input")?, call.get("target")?);
        let &[rows, classes @ (1..)] = input.shape() else { return call.refusal() };
        let (scores, targets) =
            (self.spread(input, input.shape())?, self.spread(target, target.shape())?);
        let weights = self.argument(call, "weight", &[classes], 1.0)?;
        let smoothing = call.get::<Option<f64>>("label_smoothing")?.unwrap_or(0.0);
        let ignored = call.get::<i64>("ignore_index")? as f64;
        let loss = |(scores, target): (&[Expr], &[Expr])| {
            let logs =
                if call.name() == "nll_loss" { scores.to_vec() } else { log_softmax(scores) };
            let surprises: Vec<_> =
                zip(logs, &weights).map(|(log, weight)| -(log * weight)).collect();
            let smoothed = |own: Expr| match smoothing {
                0.0 => own,
                _ => own * (1.0 - smoothing) + sum(&surprises) * (smoothing / classes as f64),
            };
            match target {
                [class] if classes > 1 => class
                    .equals(ignored)
                    .select(0.0, smoothed(chosen(class, surprises.iter().cloned()))),
                shares => {
                    smoothed(sum(&Vec::from_iter(zip(shares, &surprises).map(|(a, b)| a * b))))
                }
            }
        };
        Ok(zip(scores.chunks(classes), targets.chunks(targets.len() / rows.max(1)))
            .map(loss)
            .collect())
    }
}

//! The linear booster's biases and weights.

use tensorwood_base::{Result, bail};

use super::DumpFormat;
use super::spell::{joined, rounded};

/// XGBoost writes weights with fewer digits than leaves.
const DIGITS: usize = 6;

/// `weights` has `outputs` for each column, and then as many biases.
pub(super) fn dump(weights: &[f32], outputs: usize, format: &DumpFormat) -> Result<String> {
    let (weights, biases) = weights.split_at(weights.len() - outputs);
    let list = |values: &[f32], separator| {
        joined(values.iter().map(|&value| rounded(value, DIGITS)), separator).to_string()
    };
    Ok(match format {
        DumpFormat::Text => {
            let [biases, weights] = [biases, weights].map(|values| list(values, "\n"));
            format!("bias:\n{biases}\nweight:\n{weights}\n")
        }
        DumpFormat::Json => {
            let [biases, weights] = [biases, weights]
                .map(|values| format!("[\n      {}\n    ]", list(values, ",\n      ")));
            format!("  {{ \"bias\": {biases},\n    \"weight\": {weights}\n  }}")
        }
        DumpFormat::Dot(_) => {
            bail!(
                "the format `dot` is not supported by gblinear, which has no trees; use text or json"
            )
        }
    })
}

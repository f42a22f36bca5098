//! A loss as the text of a parameter, which is also how files hold it:
//! `loss:margins=1;labels=1;columns=cost;formula=...;output=...`.

use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tensorwood_base::{Error, Result, bail, ensure, error};
use tensorwood_expr::Expr;

use super::{Definition, Inner, Loss, LossInputs, MOST_DERIVED_STEPS, MOST_STEPS};

/// The most bytes of text, which a joint loss's captured tensors may come near.
const MOST_BYTES: usize = 1 << 26;

impl Loss {
    /// What its text starts with.
    pub const PREFIX: &str = "loss:";
}

pub(super) fn write(
    LossInputs { margins, labels, columns }: &LossInputs,
    definition: &Definition,
    output: &[Expr],
) -> Result<String> {
    let definition = match definition {
        Definition::Formula(value) => {
            format!("formula={}", Expr::print_all(std::slice::from_ref(value))?)
        }
        Definition::Joint(bytes) => format!("program={}", STANDARD.encode(bytes)),
    };
    Ok(format!(
        "{}margins={margins};labels={labels};columns={};{definition};output={}",
        Loss::PREFIX,
        columns.join(","),
        Expr::print_all(output)?
    ))
}

impl FromStr for Loss {
    type Err = Error;

    /// The text need not be trusted.
    fn from_str(text: &str) -> Result<Self> {
        ensure!(
            text.len() <= MOST_BYTES,
            "the loss takes {} bytes, and the limit is {MOST_BYTES}; give large tensors as columns",
            text.len()
        );
        let damaged = || error!("this is not the text of a loss; make one with `Loss`");
        let fields = text.strip_prefix(Self::PREFIX).ok_or_else(damaged)?.splitn(5, ';');
        let fields: Vec<_> = fields.filter_map(|field| field.split_once('=')).collect();
        let [
            ("margins", margins),
            ("labels", labels),
            ("columns", columns),
            (kind, definition),
            ("output", output),
        ] = fields[..]
        else {
            return Err(damaged());
        };
        let inputs = LossInputs {
            margins: margins.parse().map_err(|_| damaged())?,
            labels: labels.parse().map_err(|_| damaged())?,
            columns: columns.split_terminator(',').take(MOST_STEPS).map(String::from).collect(),
        };
        inputs.check()?;
        let definition = match kind {
            "formula" => {
                let most = MOST_STEPS.min(MOST_DERIVED_STEPS / inputs.margins);
                let formulas = Expr::parse_all(definition, inputs.count(), most)
                    .map_err(|error| error.context("the loss"))?;
                let [value] = formulas.try_into().map_err(|_| damaged())?;
                Definition::Formula(value)
            }
            "program" => {
                Definition::Joint(STANDARD.decode(definition).map_err(|_| damaged())?.into())
            }
            _ => bail!("this loss is of a kind that is not known; upgrade tensorwood"),
        };
        let output = Expr::parse_all(output, inputs.margins, MOST_STEPS)
            .map_err(|error| error.context("the loss's output"))?;
        let (text, body, predictor) = (text.into(), OnceLock::new(), OnceLock::new());
        Ok(Self(Arc::new(Inner { inputs, definition, output, text, body, predictor })))
    }
}

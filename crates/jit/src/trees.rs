//! A boosted model as an object of programs, called on tensors.

use tensorwood_base::{Result, bail, ensure, error};
use tensorwood_boost::{Format, Learner, Output, PredictOptions, Prediction};
use tensorwood_macros::op;
use tensorwood_table::{Column, Kind, Table};
use tensorwood_tensor::registry::{Class, Restorer};
use tensorwood_tensor::{DType, Tensor, Value};

/// A model that never changes, as a program holds it. Python knows it as a `Booster`.
///
/// ```
/// use tensorwood_boost::{Dataset, Learner, Params, PredictOptions};
/// use tensorwood_jit::Trees;
/// use tensorwood_table::Table;
/// use tensorwood_tensor::Tensor;
///
/// let table = Table::from_rows(&[1.0, 2.0, 3.0, 4.0], 1)?;
/// let mut learner = Learner::new(Params::default())?;
/// learner.update(&Dataset::builder(&table).labels(vec![5.0, 5.0, 9.0, 9.0]).build()?)?;
///
/// let rows = Tensor::from_slice(&[1.5_f32, 3.5], &[2, 1])?;
/// let values = Trees::new(learner)?.call(&rows, &PredictOptions::default())?.to_vec::<f32>()?;
/// assert!(values[0] < 7.0 && values[1] > 7.0);
/// # Ok::<(), tensorwood_base::Error>(())
/// ```
#[derive(Debug)]
pub struct Trees(Learner);

impl Trees {
    /// The model of `learner`.
    ///
    /// # Errors
    ///
    /// If it has none yet.
    pub fn new(mut learner: Learner) -> Result<Self> {
        learner.fitted()?;
        learner.release();
        Ok(Self(learner))
    }

    /// Its model.
    pub fn learner(&self) -> &Learner {
        &self.0
    }

    /// Predicts for `rows`, whose last dimension has the model's columns. A categorical one holds
    /// codes. Leaves are int64, and all else float32. No gradient flows through it.
    ///
    /// # Errors
    ///
    /// If `rows` has another number of columns, or as [`Learner::predict_table`].
    pub fn call(&self, rows: &Tensor, options: &PredictOptions<'_>) -> Result<Tensor> {
        let columns = self.0.fitted()?.schema.columns;
        let Some((_, shape)) = rows.shape().split_last().filter(|(last, _)| **last == columns)
        else {
            bail!(
                "the trees take {columns} columns in the last dimension, but the shape is {:?}",
                rows.shape()
            );
        };
        ensure!(rows.dtype() != DType::String, Type: "give the trees strings in a list, with a tensor for each column");
        let prediction =
            self.0.predict_table(&Table::from_rows(&rows.values::<f32>()?, columns)?, options)?;
        self.shaped(prediction, shape, options)
    }

    /// As [`call`](Self::call), for a tensor of one shape for each of the model's columns. A
    /// categorical one holds the categories themselves, if the model knows their names.
    ///
    /// # Errors
    ///
    /// As `call`, or if the shapes differ.
    pub fn call_on_columns(
        &self,
        columns: &[Tensor],
        options: &PredictOptions<'_>,
    ) -> Result<Tensor> {
        let schema = &self.0.fitted()?.schema;
        ensure!(
            columns.len() == schema.columns && !columns.is_empty(),
            "the trees take {} columns, but the list has {}",
            schema.columns,
            columns.len()
        );
        let shape = columns[0].shape();
        let column = |(at, tensor): (usize, &Tensor)| {
            ensure!(
                tensor.shape() == shape,
                "the trees' columns must have one shape, but column {at} has {:?} and the first {shape:?}",
                tensor.shape()
            );
            if tensor.dtype() == DType::String {
                return Column::from_strings(
                    tensor.strings()?.iter().map(|text| str::from_utf8(text).ok()),
                );
            }
            match schema.kind(at) {
                Kind::Named(_) if tensor.dtype().is_integer() => {
                    Column::new(tensor.to_vec::<i64>()?).into_categorical()
                }
                Kind::Named(_) if tensor.dtype() == DType::F64 => {
                    Column::new(tensor.to_vec::<f64>()?).into_categorical()
                }
                Kind::Named(_) => Column::new(tensor.to_vec::<f32>()?).into_categorical(),
                _ => Ok(Column::new(tensor.to_vec::<f32>()?)),
            }
        };
        let table =
            Table::from_columns(columns.iter().enumerate().map(column).collect::<Result<_>>()?)?;
        self.shaped(self.0.predict_table(&table, options)?, shape, options)
    }

    fn shaped(
        &self,
        prediction: Prediction,
        rows: &[usize],
        options: &PredictOptions<'_>,
    ) -> Result<Tensor> {
        if options.output == Output::Leaves {
            let ids: Vec<_> = prediction.values.into_iter().map(|id| id as i64).collect();
            return Tensor::from_slice(&ids, &[rows, &[prediction.columns]].concat());
        }
        Tensor::from_slice(
            &prediction.values,
            &[rows, &self.0.shape(1, options, false)?[1..]].concat(),
        )
    }
}

impl Class for Trees {
    const NAME: &'static str = "Booster";

    /// The bytes of its model file.
    fn to_tensors(&self) -> Result<Vec<Tensor>> {
        let bytes = self.0.to_bytes(Format::Ubjson)?;
        Ok(vec![Tensor::from_slice(&bytes, &[bytes.len()])?])
    }

    fn from_tensors(tensors: Vec<Tensor>) -> Result<Self> {
        match &tensors[..] {
            [bytes] if bytes.dtype() == DType::U8 => {
                Self::new(Learner::from_bytes(&bytes.values::<u8>()?)?)
            }
            _ => bail!("expected one tensor of bytes"),
        }
    }
}

inventory::submit!(Restorer::of::<Trees>());

/// Predicts for a tensor whose last dimension has the model's columns, or for a list of columns.
#[op("Booster.__call__", text, dynamic)]
fn call_trees(
    trees: &Trees,
    data: &Value,
    #[keyword]
    #[or(false)]
    output_margin: bool,
    #[or(false)] pred_leaf: bool,
    #[or(false)] pred_contribs: bool,
    iteration_range: Option<&[i64]>,
) -> Result<Tensor> {
    let output = match (output_margin, pred_leaf, pred_contribs) {
        (false, false, false) => Output::Value,
        (true, false, false) => Output::Margin,
        (false, true, false) => Output::Leaves,
        (false, false, true) => Output::Contributions,
        _ => bail!("the trees give one kind of prediction at a time; ask for only one"),
    };
    let rounds = match iteration_range {
        None | Some([0, 0]) => None,
        Some(&[start @ (0..), 0]) => Some(start as usize..trees.0.rounds()),
        Some(&[start @ (0..), end @ (0..)]) => Some(start as usize..end as usize),
        Some(other) => {
            bail!("`iteration_range` is a first round and an end, from 0 up, not {other:?}")
        }
    };
    let options = PredictOptions { output, rounds, ..PredictOptions::default() };
    match data {
        Value::Tensor(rows) => trees.call(rows, &options),
        Value::Tensors(columns) => trees.call_on_columns(columns, &options),
        other => Err(
            error!(Type: "the trees take a tensor or a list of tensors, not {}", other.kind().name()),
        ),
    }
}

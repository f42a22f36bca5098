//! Predictions, written straight into the calling thread's entry.

use std::ffi::{c_int, c_uint};

use serde::Deserialize;
use tensorwood::boost::{Dataset, DeviceTable, Learner, Output, PredictOptions, Rows};
use tensorwood::{Result, ensure, error};

use super::BoosterHandle;
use crate::argument::{Missing, Text, bst_ulong, place};
use crate::call::guard;
use crate::entries::Entry;
use crate::matrix::DMatrixHandle;
use crate::source::{Lent, Source};

/// The `config` of a prediction.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Request {
    #[serde(rename = "type")]
    kind: usize,
    #[serde(default)]
    training: bool,
    #[serde(default)]
    iteration_begin: usize,
    #[serde(default)]
    iteration_end: usize,
    #[serde(default)]
    strict_shape: bool,
    #[serde(default)]
    missing: Missing,
    ntree_limit: Option<usize>,
}

/// Where a prediction's shape and values are to be told.
struct Places<'a> {
    shape: &'a mut *const bst_ulong,
    dimensions: &'a mut bst_ulong,
    values: &'a mut *const f32,
}

impl Request {
    #[inline]
    fn read(config: Text, entry: &mut Entry) -> Result<Self> {
        match (&entry.request, config.bytes()) {
            (Some((known, request)), Some(text)) if known == text => Ok(*request),
            (_, text) => {
                let request = config.json("config")?;
                entry.request = text.map(|text| (text.to_vec(), request));
                Ok(request)
            }
        }
    }

    #[inline]
    fn options(&self, learner: &Learner) -> Result<PredictOptions<'static>> {
        let output = Output::ALL.get(self.kind).copied();
        let output = output
            .ok_or_else(|| error!("a prediction's `type` is from 0 to 6, not {}", self.kind))?;
        let end = match (self.iteration_end, self.ntree_limit.unwrap_or(0)) {
            (0, 0) => learner.rounds(),
            (end, 0) => end,
            (0, trees) => (trees / learner.params().num_parallel_tree as usize).max(1),
            _ => return Err(error!("give `ntree_limit` or `iteration_end`, not both")),
        };
        let (rounds, training) = (Some(self.iteration_begin..end), self.training);
        Ok(PredictOptions { output, training, rounds, ..PredictOptions::default() })
    }

    /// Predicts a dataset into `entry`, and gives the options that it took.
    fn predict(
        &self,
        learner: &Learner,
        data: &Dataset,
        entry: &mut Entry,
    ) -> Result<PredictOptions<'static>> {
        // XGBoost goes by position. The same names in another order are surely meant to match.
        let names = learner.fitted()?.schema.names.as_ref().zip(data.schema().names.as_ref());
        let ignore_names =
            names.is_some_and(|(ours, theirs)| ours != theirs && sorted(ours) != sorted(theirs));
        let options = PredictOptions { ignore_names, ..self.options(learner)? };
        learner.predict_into(Rows::Dataset(data), &options, &mut entry.prediction).map(|()| options)
    }
}

fn sorted(names: &[String]) -> Vec<&String> {
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    names
}

impl<'a> Places<'a> {
    #[inline]
    fn new(
        shape: Option<&'a mut *const bst_ulong>,
        dimensions: Option<&'a mut bst_ulong>,
        values: Option<&'a mut *const f32>,
    ) -> Result<Self> {
        let (shape, dimensions) = (place(shape, "out_shape")?, place(dimensions, "out_dim")?);
        Ok(Self { shape, dimensions, values: place(values, "out_result")? })
    }

    #[inline]
    fn tell(self, shape: &[usize], values: *const f32, entry: &mut Entry) {
        entry.shape.clear();
        entry.shape.extend(shape.iter().map(|&count| count as u64));
        (*self.shape, *self.dimensions, *self.values) =
            (entry.shape.as_ptr(), shape.len() as u64, values);
    }
}

/// Predicts a matrix. `config` has `type`: 0 for values, 1 margins, 2 and 3 exact and approximate
/// SHAP values, 4 and 5 their interactions, or 6 leaves. It may have `iteration_begin`,
/// `iteration_end`, `training` and `strict_shape`.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterPredictFromDMatrix(
    handle: BoosterHandle,
    dmat: DMatrixHandle,
    config: Text,
    out_shape: Option<&mut *const bst_ulong>,
    out_dim: Option<&mut bst_ulong>,
    out_result: Option<&mut *const f32>,
) -> c_int {
    guard(|| {
        let (booster, places) = (handle.get()?, Places::new(out_shape, out_dim, out_result)?);
        dmat.get()?.read(|data| {
            booster.read(Some(data), |state| {
                booster.entries.with(|entry| {
                    let request = Request::read(config, entry)?;
                    let options = request.predict(&state.learner, data, entry)?;
                    let shape = state.learner.shape(data.rows(), &options, request.strict_shape)?;
                    places.tell(&shape, entry.prediction.values.as_ptr(), entry);
                    Ok(())
                })
            })
        })
    })
}

/// As `XGBoosterPredictFromDMatrix`, with no shape. `option_mask` adds 1 for margins, 2 for leaves,
/// 4 for SHAP values, 16 for interactions and 8 to approximate those. An `ntree_limit` of 0 is none.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterPredict(
    handle: BoosterHandle,
    dmat: DMatrixHandle,
    option_mask: c_int,
    ntree_limit: c_uint,
    training: c_int,
    out_len: Option<&mut bst_ulong>,
    out_result: Option<&mut *const f32>,
) -> c_int {
    guard(|| {
        let (out_len, out) = (place(out_len, "out_len")?, place(out_result, "out_result")?);
        let approximate = usize::from(option_mask & 8 != 0);
        let kind = match option_mask & !9 {
            0 => option_mask as usize & 1,
            2 => 6,
            4 => 2 + approximate,
            16 => 4 + approximate,
            _ => {
                return Err(error!(
                    "`option_mask` {option_mask} asks for more than one kind of prediction"
                ));
            }
        };
        let (training, ntree_limit) = (training != 0, Some(ntree_limit as usize));
        let (booster, request) =
            (handle.get()?, Request { kind, training, ntree_limit, ..Request::default() });
        dmat.get()?.read(|data| {
            booster.read(Some(data), |state| {
                booster.entries.with(|entry| {
                    request.predict(&state.learner, data, entry)?;
                    (*out_len, *out) =
                        (entry.prediction.values.len() as u64, entry.prediction.values.as_ptr());
                    Ok(())
                })
            })
        })
    })
}

/// Predicts rows where they lie. The result is on a GPU if they are.
#[inline]
fn predict_in_place(
    handle: BoosterHandle,
    source: &Source,
    config: Text,
    proxy: DMatrixHandle,
    places: Places,
) -> Result<()> {
    let (booster, lent) = (handle.get()?, source.lend()?);
    let base_margin =
        proxy.optional().map(|proxy| proxy.read_proxy(|proxy| proxy.base_margin(lent.rows())));
    let base_margin = base_margin.transpose()?.flatten();
    booster.read(None, |state| {
        booster.entries.with(|entry| {
            let (learner, request) = (&state.learner, Request::read(config, entry)?);
            let (base_margin, missing) =
                (base_margin.as_deref(), Some(request.missing.0).filter(|marker| !marker.is_nan()));
            let options = PredictOptions { base_margin, missing, ..request.options(learner)? };
            let on_device = match &lent {
                Lent::Device(table) => {
                    ensure!(
                        request.kind <= 1,
                        "rows on a GPU give values or margins; for more, make a DMatrix"
                    );
                    Some(learner.predict_device(table, &options)?)
                }
                Lent::Host(table) => {
                    let out = &mut entry.prediction;
                    learner.predict_into(Rows::Table(table), &options, out)?;
                    let upload = |gpu| DeviceTable::upload(gpu, &out.values, out.columns);
                    source.frame_device()?.map(upload).transpose()?
                }
            };
            let values = match on_device {
                Some(table) => entry.on_device.insert(table).address() as *const f32,
                None => entry.prediction.values.as_ptr(),
            };
            places.tell(
                &learner.shape(lent.rows(), &options, request.strict_shape)?,
                values,
                entry,
            );
            Ok(())
        })
    })
}

/// As `XGBoosterPredictFromDMatrix`, from an array where it lies. `config` may have `missing`, and
/// `m` is null or a proxy with a `base_margin`.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterPredictFromDense(
    handle: BoosterHandle,
    values: Text,
    config: Text,
    m: DMatrixHandle,
    out_shape: Option<&mut *const bst_ulong>,
    out_dim: Option<&mut bst_ulong>,
    out_result: Option<&mut *const f32>,
) -> c_int {
    guard(|| {
        let places = Places::new(out_shape, out_dim, out_result)?;
        predict_in_place(handle, &Source::dense(values)?, config, m, places)
    })
}

/// As `XGBoosterPredictFromDense`, from a frame.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterPredictFromColumnar(
    handle: BoosterHandle,
    values: Text,
    config: Text,
    m: DMatrixHandle,
    out_shape: Option<&mut *const bst_ulong>,
    out_dim: Option<&mut bst_ulong>,
    out_result: Option<&mut *const f32>,
) -> c_int {
    guard(|| {
        let places = Places::new(out_shape, out_dim, out_result)?;
        predict_in_place(handle, &Source::frame(values, false)?, config, m, places)
    })
}

/// As `XGBoosterPredictFromDense`, from compressed rows.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterPredictFromCSR(
    handle: BoosterHandle,
    indptr: Text,
    indices: Text,
    values: Text,
    ncol: bst_ulong,
    config: Text,
    m: DMatrixHandle,
    out_shape: Option<&mut *const bst_ulong>,
    out_dim: Option<&mut bst_ulong>,
    out_result: Option<&mut *const f32>,
) -> c_int {
    guard(|| {
        let places = Places::new(out_shape, out_dim, out_result)?;
        predict_in_place(
            handle,
            &Source::sparse([indptr, indices, values], true, ncol)?,
            config,
            m,
            places,
        )
    })
}

/// As `XGBoosterPredictFromDense`, from an array on a GPU. The result is on that GPU.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterPredictFromCudaArray(
    handle: BoosterHandle,
    values: Text,
    config: Text,
    proxy: DMatrixHandle,
    out_shape: Option<&mut *const bst_ulong>,
    out_dim: Option<&mut bst_ulong>,
    out_result: Option<&mut *const f32>,
) -> c_int {
    guard(|| {
        let places = Places::new(out_shape, out_dim, out_result)?;
        predict_in_place(handle, &Source::on_device(values)?, config, proxy, places)
    })
}

/// As `XGBoosterPredictFromDense`, from a frame on a GPU. The result is on that GPU.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterPredictFromCudaColumnar(
    handle: BoosterHandle,
    data: Text,
    config: Text,
    proxy: DMatrixHandle,
    out_shape: Option<&mut *const bst_ulong>,
    out_dim: Option<&mut bst_ulong>,
    out_result: Option<&mut *const f32>,
) -> c_int {
    guard(|| {
        let places = Places::new(out_shape, out_dim, out_result)?;
        predict_in_place(handle, &Source::frame(data, true)?, config, proxy, places)
    })
}

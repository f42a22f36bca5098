//! The native base of `DMatrix`.

use numpy::{PyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tensorwood::boost::{self, Params};
use tensorwood::table::{Kind, Reading, Schema, Table, View, Zeros};
use tensorwood::{Result, bail, ensure, error};

use crate::call;
use crate::info::{self, Info};
use crate::numbers::Numbers;
use crate::shared::Shared;
use crate::table::{Rows, with_rows};

/// The native base of `DMatrix`. It is empty between `__new__` and `__init__`.
#[pyclass(frozen, subclass, module = "tensorwood._native")]
pub struct Dataset(Shared<Option<boost::Dataset>>);

fn built<T>(data: Option<T>) -> Result<T> {
    data.ok_or_else(|| error!("this DMatrix has no data; its `__init__` has not run"))
}

impl Dataset {
    /// Reads the data. Only for use within [`call::long`].
    pub fn read<R>(&self, work: impl FnOnce(&boost::Dataset) -> Result<R>) -> Result<R> {
        work(built(self.0.read()?.as_ref())?)
    }

    fn get<R: Send>(
        &self,
        py: Python<'_>,
        fact: impl FnOnce(&boost::Dataset) -> Result<R> + Send,
    ) -> PyResult<R> {
        self.0.with_if(py, |_| true, |data| fact(built(data.as_ref())?))
    }

    fn change(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut boost::Dataset) -> Result<()> + Send,
    ) -> PyResult<()> {
        self.0.change(py, |data| work(built(data.as_mut())?))
    }

    fn fill(
        &self,
        py: Python<'_>,
        make: impl FnOnce() -> Result<boost::Dataset> + Send,
    ) -> PyResult<()> {
        call::long(py, || {
            let data = make()?;
            *self.0.write()? = Some(data);
            Ok(())
        })
    }
}

#[pymethods]
impl Dataset {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self(Shared::default())
    }

    /// `binning` is `max_bin` and the data whose bins to share, if only bins are to be kept.
    #[expect(clippy::too_many_arguments, reason = "they are those of `DMatrix`")]
    fn _build(
        &self,
        data: &Bound<'_, PyAny>,
        info: &Bound<'_, PyDict>,
        missing: Option<f32>,
        names: Option<Vec<String>>,
        types: Option<Vec<String>>,
        threads: usize,
        binning: Option<(Option<String>, Option<Py<Self>>)>,
    ) -> PyResult<()> {
        let info = Info::read_all(info)?;
        with_rows(data, |given| {
            self.fill(data.py(), || {
                let flags = types.map(|types| categorical(&types)).transpose()?;
                let (mut on_host, mut on_device);
                let (rows, builder) = match given {
                    Rows::Host(table) => {
                        on_host = names.into_iter().try_fold(table.clone(), Table::with_names)?;
                        on_host = flags.into_iter().try_fold(on_host, Table::with_categorical)?;
                        (table.rows(), boost::Dataset::builder(&on_host))
                    }
                    Rows::Device(table) => {
                        on_device = table.clone();
                        on_device.describe(names, flags.unwrap_or_default())?;
                        (table.shape()[0], boost::Dataset::builder_on_device(&on_device))
                    }
                };
                let builder = builder.missing(missing.unwrap_or(f32::NAN)).threads(threads);
                let builder = info.into_iter().try_fold(builder, |to, info| info.give(to, rows))?;
                let Some((max_bin, reference)) = &binning else { return builder.build() };
                let mut params = Params::default();
                params.set_all(max_bin.iter().map(|count| ("max_bin", count)))?;
                let Some(reference) = reference else {
                    return builder.build_binned(params.max_bin);
                };
                reference.get().read(|reference| {
                    ensure!(
                        max_bin.is_none()
                            || reference.max_bin().is_none_or(|n| n == params.max_bin),
                        "`max_bin` differs from that of `ref`, whose bins are used; leave it out"
                    );
                    builder.build_binned_like(reference)
                })
            })
        })
    }

    fn _assign_rows(
        &self,
        source: &Self,
        rows: &Bound<'_, PyAny>,
        allow_groups: bool,
    ) -> PyResult<()> {
        let (py, rows) = (rows.py(), info::whole_numbers(rows, "rindex")?);
        let rows = Vec::from_iter(rows.into_iter().map(|row| row.try_into().unwrap_or(usize::MAX)));
        self.fill(py, || source.read(|data| data.slice(&rows, allow_groups)))
    }

    #[getter]
    fn _lossy_cuts(&self, py: Python<'_>) -> PyResult<Vec<(usize, Vec<f32>)>> {
        self.get(py, |data| Ok(data.lossy_cuts()))
    }

    fn _restore_cuts(&self, py: Python<'_>, lossy: Vec<(usize, Vec<f32>)>) -> PyResult<()> {
        self.change(py, |data| data.restore_cuts(lossy))
    }

    fn _schema(&self, py: Python<'_>) -> PyResult<crate::schema::Schema> {
        self.get(py, |data| Ok(crate::schema::Schema(data.schema().clone())))
    }

    /// The number of rows.
    fn num_row(&self, py: Python<'_>) -> PyResult<usize> {
        self.get(py, |data| Ok(data.rows()))
    }

    /// The number of columns.
    fn num_col(&self, py: Python<'_>) -> PyResult<usize> {
        self.get(py, |data| Ok(data.columns()))
    }

    /// A copy of "label", "weight", "base_margin", "label_lower_bound", "label_upper_bound" or
    /// "feature_weights". It is empty if the data has none.
    fn get_float_info<'py>(&self, py: Python<'py>, field: &str) -> PyResult<Bound<'py, PyAny>> {
        self.get(py, |data| Ok(info::field(data, field.parse()?)))?.into_array(py, false)
    }

    /// A copy of "group_ptr": where each query group starts, and then where the last ends.
    fn get_uint_info<'py>(
        &self,
        py: Python<'py>,
        field: &str,
    ) -> PyResult<Bound<'py, PyArray1<u32>>> {
        let starts = self.get(py, |data| {
            ensure!(
                field == "group_ptr",
                "the only field of integers is `group_ptr`, not `{field}`"
            );
            Ok(data.group_starts().unwrap_or_default().to_vec())
        })?;
        Ok(PyArray::from_vec(py, starts))
    }

    fn _set_info(&self, name: &str, values: &Bound<'_, PyAny>) -> PyResult<()> {
        let info = Info::read(name, values)?;
        self.change(values.py(), |data| info.set(data))
    }

    /// The names of the columns, if they have any.
    #[getter]
    fn feature_names(&self, py: Python<'_>) -> PyResult<Option<Vec<String>>> {
        self.get(py, |data| Ok(data.schema().names.clone()))
    }

    #[setter]
    fn set_feature_names(&self, py: Python<'_>, names: Option<Vec<String>>) -> PyResult<()> {
        self.change(py, |data| data.set_names(names))
    }

    /// "c" for each categorical column and "float" for each other, if any is categorical.
    #[getter]
    fn feature_types(&self, py: Python<'_>) -> PyResult<Option<Vec<&'static str>>> {
        self.get(py, |data| Ok(feature_types(data.schema())))
    }

    #[setter]
    fn set_feature_types(&self, py: Python<'_>, types: Option<Vec<String>>) -> PyResult<()> {
        self.change(py, |data| {
            let flags = types.map_or(Ok(vec![false; data.columns()]), |types| categorical(&types));
            data.set_categorical(flags?)
        })
    }

    /// The values, each column's categories, the missing marker and `max_bin`, for pickling. The
    /// values are an array, or the `indptr`, `indices` and `data` of a CSR matrix.
    fn _export<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let (table, missing, max_bin) = call::long(py, || {
            self.read(|data| Ok((data.to_table()?, data.schema().missing, data.max_bin())))
        })?;
        let schema = call::brief(py, || Schema::of(&table, missing))?;
        let schema = Schema { zeros: Zeros::AsGiven, ..schema };
        let view = call::brief(py, || schema.view(&table, Reading::default()))?;
        let names = |kind: &Kind| match kind {
            Kind::Named(names) => match names.integers() {
                Some(integers) => Ok(Some(PyArray::from_slice(py, integers).into_any())),
                None => {
                    Vec::from_iter(names.iter().map(|n| n.to_string())).into_pyobject(py).map(Some)
                }
            },
            _ => Ok(None),
        };
        let categories = schema.kinds.iter().map(names).collect::<PyResult<Vec<_>>>()?;
        (export_values(py, &view)?, categories, missing, max_bin).into_pyobject(py)
    }
}

fn export_values<'py>(py: Python<'py>, view: &View<'_>) -> PyResult<Bound<'py, PyAny>> {
    let (rows, columns) = (view.rows(), view.columns());
    if !view.is_sparse() {
        let mut values = vec![0.0; rows * columns];
        view.read_rows(0..rows, &mut values);
        return Numbers { values, columns }.into_array(py, true);
    }
    let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in 0..rows {
        view.for_each_entry(row, |column, value| {
            indices.push(column);
            values.push(value);
        });
        offsets.push(values.len() as u64);
    }
    let arrays = (
        PyArray::from_vec(py, offsets),
        PyArray::from_vec(py, indices),
        PyArray::from_vec(py, values),
    );
    Ok(((rows, columns), arrays).into_pyobject(py)?.into_any())
}

/// Which of XGBoost's `feature_types` are categorical.
fn categorical(types: &[String]) -> Result<Vec<bool>> {
    let flag = |word: &String| match word.as_str() {
        "c" => Ok(true),
        "q" | "float" | "int" | "i" => Ok(false),
        _ => bail!(
            "`feature_types` holds \"c\" for categories and \"q\" for numbers, not \"{word}\""
        ),
    };
    types.iter().map(flag).collect()
}

/// XGBoost's `feature_types`, if any column is categorical.
pub fn feature_types(schema: &Schema) -> Option<Vec<&'static str>> {
    let word = |kind: &Kind| if kind.is_categorical() { "c" } else { "float" };
    schema.kinds.iter().any(Kind::is_categorical).then(|| schema.kinds.iter().map(word).collect())
}

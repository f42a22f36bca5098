//! The native base of `DMatrix`.

use std::path::PathBuf;

use numpy::{PyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tensorwood::boost::{self, DatasetBuilder, Params};
use tensorwood::{Result, ensure, error};

use crate::batches::Batches;
use crate::info::{self, Description, Info};
use crate::schema::{Schema, feature_types, words};
use crate::shared::Shared;
use crate::table::{Rows, with_rows};
use crate::{call, export};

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

    /// `data` may be [`Batches`], to whose own `info` this is added. `binning` is `max_bin` and the data
    /// whose bins to share, if only bins are to be kept.
    fn _build(
        &self,
        data: &Bound<'_, PyAny>,
        info: &Bound<'_, PyDict>,
        missing: Option<f32>,
        threads: usize,
        binning: Option<(Option<String>, Option<Py<Self>>)>,
    ) -> PyResult<()> {
        let build = |builder: DatasetBuilder<'_>, annotations| {
            let builder = builder.annotated(annotations);
            let builder = builder.missing(missing.unwrap_or(f32::NAN)).threads(threads);
            let Some((max_bin, reference)) = &binning else { return builder.build() };
            let mut params = Params::default();
            params.set_all(max_bin.iter().map(|count| ("max_bin", count)))?;
            let max_bin = max_bin.is_some().then_some(params.max_bin);
            match reference {
                Some(like) => like.get().read(|like| builder.build_quantiles(max_bin, Some(like))),
                None => builder.build_quantiles(max_bin, None),
            }
        };
        let description = Description::read(data, info)?;
        if let Ok(batches) = data.cast::<Batches>().map(Bound::get) {
            return self.fill(data.py(), || {
                let batches = batches.take()?;
                let annotations = description.annotations(batches.rows())?;
                batches.finish(|builder| build(builder, annotations))
            });
        }
        with_rows(data, |rows| {
            self.fill(data.py(), || match rows {
                Rows::Host(table) => {
                    let (table, annotations) = description.apply(table)?;
                    build(boost::Dataset::builder(&table), annotations)
                }
                Rows::Device(table) => {
                    let annotations = description.annotations(table.shape()[0])?;
                    let table = annotations.describe_device(table.clone())?;
                    build(boost::Dataset::builder_on_device(&table), annotations)
                }
            })
        })
    }

    fn _load(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.fill(py, || boost::Dataset::load(path))
    }

    fn _save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        call::long(py, || self.read(|data| data.save(path)))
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

    fn _schema(&self, py: Python<'_>) -> PyResult<Schema> {
        self.get(py, |data| Ok(Schema(data.schema().clone())))
    }

    /// The number of rows.
    fn num_row(&self, py: Python<'_>) -> PyResult<usize> {
        self.get(py, |data| Ok(data.rows()))
    }

    /// The number of columns.
    fn num_col(&self, py: Python<'_>) -> PyResult<usize> {
        self.get(py, |data| Ok(data.columns()))
    }

    /// The number of values that are not missing.
    fn num_nonmissing(&self, py: Python<'_>) -> PyResult<usize> {
        call::long(py, || self.read(boost::Dataset::count_present))
    }

    /// Where each column's cuts start, and the cuts: the edges of its bins, or the codes of its
    /// categories. A plain `DMatrix` has them once a model has trained on it.
    fn get_quantile_cut<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let (starts, cuts) = self.get(py, boost::Dataset::quantile_cuts)?;
        (PyArray::from_vec(py, starts), PyArray::from_vec(py, cuts)).into_pyobject(py)
    }

    fn _compressed_rows<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        export::compressed_rows(py, call::long(py, || self.read(boost::Dataset::to_csr))?)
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
        self.get(py, |data| Ok(data.schema().names.as_deref().map(<[_]>::to_vec)))
    }

    #[setter]
    fn set_feature_names(&self, py: Python<'_>, names: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let names = words(names)?;
        self.change(py, |data| data.set_names(names))
    }

    /// A word for each column, if they have any: "c" for categories, and otherwise "q", "float",
    /// "int" or "i".
    #[getter]
    fn feature_types(&self, py: Python<'_>) -> PyResult<Option<Vec<String>>> {
        self.get(py, |data| Ok(feature_types(data.schema(), data.feature_types().unwrap_or(&[]))))
    }

    #[setter]
    fn set_feature_types(&self, py: Python<'_>, types: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let types = words(types)?;
        self.change(py, |data| data.set_feature_types(types))
    }

    /// For pickling: the parts of [`export::values`], the missing marker and `max_bin`.
    fn _export<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let (table, missing, max_bin) = call::long(py, || {
            self.read(|data| Ok((data.to_table()?, data.schema().missing, data.max_bin())))
        })?;
        let (values, schema) = export::values(py, &table, missing)?;
        (values, schema, missing, max_bin).into_pyobject(py)
    }
}

//! Rows that C describes and lends.

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tensorwood::boost::{Annotations, Dataset, DatasetBuilder, DeviceTable};
use tensorwood::table::{Categories, Column, Table};
use tensorwood::{Result, ensure, error};

use crate::argument::Text;
use crate::array::Array;
use crate::categories::CategoriesHandle;

/// The description of a table.
#[derive(Clone, Debug)]
pub enum Source {
    Dense(Array),
    Sparse { arrays: Box<[Array; 3]>, is_by_row: bool, breadth: usize },
    Frame { frame: Frame, is_on_device: bool },
    Device(Array),
}

/// A table, wherever it is.
pub enum Lent<'a> {
    Host(Table<'a>),
    Device(DeviceTable<'a>),
}

#[derive(Clone, Debug, Deserialize)]
pub struct Frame {
    columns: Vec<Series>,
    /// The address of the categories to recode it to.
    ref_categories: Option<usize>,
}

#[derive(Clone, Debug)]
pub enum Series {
    Categorical(Box<Names>, Array),
    Numbers(Array),
}

/// Numbers are an object, and categories a pair. Trying each in turn would take thrice as long.
impl<'de> Deserialize<'de> for Series {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Series;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an array, or a pair of categories and codes")
            }

            fn visit_map<A: MapAccess<'de>>(
                self,
                array: A,
            ) -> std::result::Result<Series, A::Error> {
                Array::deserialize(MapAccessDeserializer::new(array)).map(Series::Numbers)
            }

            fn visit_seq<A: SeqAccess<'de>>(
                self,
                pair: A,
            ) -> std::result::Result<Series, A::Error> {
                let (names, codes) = Deserialize::deserialize(SeqAccessDeserializer::new(pair))?;
                Ok(Series::Categorical(names, codes))
            }
        }
        deserializer.deserialize_any(Either)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Names {
    Strings { offsets: Array, values: Array },
    Numbers(Array),
}

impl Source {
    #[inline]
    pub fn dense(data: Text) -> Result<Self> {
        data.json("data").map(Self::Dense)
    }

    pub fn on_device(data: Text) -> Result<Self> {
        data.json("data").map(Self::Device)
    }

    /// `breadth` counts the columns of compressed rows, or the rows of compressed columns.
    pub fn sparse(
        [indptr, indices, data]: [Text; 3],
        is_by_row: bool,
        breadth: u64,
    ) -> Result<Self> {
        let arrays =
            Box::new([indptr.json("indptr")?, indices.json("indices")?, data.json("data")?]);
        Ok(Self::Sparse { arrays, is_by_row, breadth: breadth as usize })
    }

    pub fn frame(data: Text, is_on_device: bool) -> Result<Self> {
        let frame = match data.bytes().unwrap_or_default().trim_ascii_start() {
            [b'[', ..] => Frame { columns: data.json("data")?, ref_categories: None },
            _ => data.json("data")?,
        };
        Ok(Self::Frame { frame, is_on_device })
    }

    pub fn shape(&self) -> [usize; 2] {
        match self {
            Self::Dense(array) | Self::Device(array) => [array.rows(), array.columns()],
            Self::Frame { frame, .. } => {
                [frame.first().map_or(0, Array::rows), frame.columns.len()]
            }
            Self::Sparse { arrays, is_by_row, breadth } => {
                let length = arrays[0].rows().saturating_sub(1);
                if *is_by_row { [length, *breadth] } else { [*breadth, length] }
            }
        }
    }

    /// The rows where they lie. Only a frame on a GPU is copied, to the host.
    #[inline]
    pub fn lend(&self) -> Result<Lent<'_>> {
        let table = match self {
            Self::Dense(array) => Table::from_matrix(array.check_unmasked()?.on_host()?),
            Self::Device(array) => {
                return Ok(Lent::Device(array.check_unmasked()?.on_device()?.literal()));
            }
            Self::Frame { frame, is_on_device } => frame.table(*is_on_device)?,
            Self::Sparse { arrays, is_by_row, .. } => {
                let [offsets, indices, values] = arrays.each_ref().map(Array::on_host);
                if *is_by_row {
                    Table::from_csr(self.shape(), offsets?, indices?, values?)?
                } else {
                    Table::from_csc(self.shape(), offsets?, indices?, values?)?
                }
            }
        };
        Ok(Lent::Host(table.literal()))
    }

    /// The number of the GPU that holds a frame's first column.
    pub fn frame_device(&self) -> Result<Option<u32>> {
        let Self::Frame { frame, is_on_device: true } = self else { return Ok(None) };
        frame.first().map(|array| Ok(array.on_device()?.ordinal())).transpose()
    }
}

impl<'a> Lent<'a> {
    pub fn rows(&self) -> usize {
        match self {
            Self::Host(table) => table.rows(),
            Self::Device(table) => table.shape()[0],
        }
    }

    pub fn into_host(self) -> Result<Table<'a>> {
        match self {
            Self::Host(table) => Ok(table),
            Self::Device(table) => table.to_host(),
        }
    }

    /// Lets `finish` build a dataset of these rows.
    pub fn build(
        self,
        annotations: Annotations,
        finish: impl FnOnce(DatasetBuilder) -> Result<Dataset>,
    ) -> Result<Dataset> {
        match self {
            Self::Host(table) => {
                finish(Dataset::builder(&annotations.describe(table)?).annotated(annotations))
            }
            Self::Device(table) => {
                let table = annotations.describe_device(table)?;
                finish(Dataset::builder_on_device(&table).annotated(annotations))
            }
        }
    }
}

impl Frame {
    /// The numbers or the codes of its first column.
    fn first(&self) -> Option<&Array> {
        self.columns.first().map(|(Series::Categorical(_, array) | Series::Numbers(array))| array)
    }

    fn table(&self, is_on_device: bool) -> Result<Table<'_>> {
        let columns = self.columns.iter().enumerate().map(|(position, series)| {
            let column = series.column(is_on_device);
            column.map_err(|error| error.context(format_args!("column {position}")))
        });
        let table = Table::from_columns(columns.collect::<Result<_>>()?)?;
        let Some(address) = self.ref_categories else { return Ok(table) };
        // SAFETY: like an array's address, it is valid whenever the frame is read.
        table.recoded(unsafe { CategoriesHandle::at(address) }.kinds()?)
    }
}

impl Series {
    fn column(&self, is_on_device: bool) -> Result<Column<'_>> {
        match self {
            Self::Numbers(values) => values.column(is_on_device),
            Self::Categorical(names, codes) => {
                codes.column(is_on_device)?.with_categories(names.categories(is_on_device)?)
            }
        }
    }
}

impl Names {
    fn categories(&self, is_on_device: bool) -> Result<Categories> {
        let (offsets, values) = match self {
            Self::Strings { offsets, values } => (offsets, values),
            Self::Numbers(names) => {
                let (categories, (dtype, _)) =
                    (Categories::from_numbers(names.vector(is_on_device)?), names.dtype()?);
                return Ok(if dtype.is_integer() {
                    categories.with_dtype(dtype)
                } else {
                    categories
                });
            }
        };
        let ends: Vec<usize> = offsets.wholes("offsets")?;
        let length = ends.last().copied().unwrap_or(0);
        ensure!(
            is_on_device || length <= values.rows(),
            "its names' offsets pass the end of their text"
        );
        let bytes = values.bytes(length, is_on_device)?;
        let name = |ends: &[usize]| str::from_utf8(bytes.get(ends[0]..ends[1])?).ok();
        let names: Option<Vec<_>> = ends.windows(2).map(name).collect();
        let names =
            names.ok_or_else(|| error!("its categories are not UTF-8 at ascending offsets"))?;
        Ok(Categories::from_strings(names))
    }
}

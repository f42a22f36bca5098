//! Dataset files: a signature, then a UBJSON document.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use tensorwood_base::{Error, ErrorKind, Result, ensure, error, file, memory};
use tensorwood_table::{Column, Csr, Kind, Matrix, Table};

use super::value::{self, Value};
use super::{categories, ubjson};
use crate::{Annotations, Dataset, Field};

const SIGNATURE: &[u8] = b"\x89tensorwood matrix\n";

/// Rises when a reader of the previous version would misread a file.
const VERSION: i64 = 1;

/// How XGBoost's own binary matrices begin.
const FOREIGN_SIGNATURE: [u8; 4] = 0xffff_ab01_u32.to_le_bytes();

impl Dataset {
    /// Writes the dataset to a file that only tensorwood reads, all at once or not at all.
    ///
    /// # Errors
    ///
    /// If writing fails.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (mut bytes, document) = (SIGNATURE.to_vec(), write(self)?);
        let size = document.packed_bytes();
        memory::reserve(&mut bytes, size + size / 64, "the matrix's file")?;
        ubjson::write(&document, &mut bytes);
        file::replace(path.as_ref(), |file| file.write_all(&bytes))
    }

    /// Whether the file is a saved matrix, ours or XGBoost's, rather than a table.
    pub fn is_saved(path: impl AsRef<Path>) -> bool {
        let mut head = [0; SIGNATURE.len()];
        // Looking into a pipe would use up its first bytes.
        path.as_ref().is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok()
            && (head == SIGNATURE || head.starts_with(&FOREIGN_SIGNATURE))
    }

    /// Reads what [`save`](Self::save) wrote.
    ///
    /// # Errors
    ///
    /// If reading fails, or the file is of another kind, a later version or damaged.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref(), false)
    }

    /// As [`load`](Self::load), as though its table had been [literal](Table::literal).
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load).
    pub fn load_literal(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref(), true)
    }
}

fn load(path: &Path, is_literal: bool) -> Result<Dataset> {
    let bytes = fs::read(path).map_err(|cause| Error::io("read", path, &cause))?;
    from_bytes(&bytes, is_literal).map_err(|error| error.context(path.display()))
}

fn from_bytes(bytes: &[u8], is_literal: bool) -> Result<Dataset> {
    let bytes = bytes.strip_prefix(SIGNATURE).ok_or_else(|| {
        error!(
            "this is not a matrix that tensorwood saved; if XGBoost did, open it there and take \
             its values with `get_data`"
        )
    })?;
    let damaged = |cause: Error| match cause.kind() {
        ErrorKind::Memory | ErrorKind::Interrupted => cause,
        _ => error!("the saved matrix is damaged"),
    };
    let document = ubjson::read(bytes).map_err(damaged)?;
    let document = value::Field::root(&document);
    let version = document.get("version").and_then(value::Field::integer).map_err(damaged)?;
    ensure!(
        version == VERSION,
        "it has version {version}, but this tensorwood reads version {VERSION}; upgrade tensorwood"
    );
    read(document, is_literal).map_err(damaged)
}

fn write(data: &Dataset) -> Result<Value<'static>> {
    let (schema, mut csr, mut is_sparse) = (data.schema(), Csr::default(), false);
    data.for_each_own_view(|view| {
        is_sparse = view.is_sparse();
        if is_sparse {
            return csr.extend(view, |_| true);
        }
        memory::reserve(&mut csr.values, view.rows() * view.columns(), "the matrix's file")?;
        view.for_each_row(|_, values| csr.values.extend_from_slice(values));
        Ok(())
    })?;
    memory::check(csr.values.len() + csr.indices.len(), size_of::<f32>(), "the matrix's file")?;
    let wide = |values: &[u32]| Value::numbers(values.iter().map(|&value| i64::from(value)));
    let cuts = data.lossy_cuts().into_iter().map(|(column, lowest)| {
        Value::object([("column", Value::text(column)), ("lowest", Value::numbers(lowest))])
    });
    let given = data.feature_types();
    let always = [
        ("version", Value::Integer(VERSION)),
        ("rows", Value::text(data.rows())),
        ("columns", Value::text(schema.columns)),
        ("missing", Value::text(schema.missing)),
        ("is_literal", Value::text(data.is_literal())),
        ("kinds", categories::write_types(schema, &[])),
        ("cats", categories::write_names(schema)),
        ("cuts", Value::List(cuts.collect())),
        ("values", Value::numbers(csr.values)),
    ];
    let optional = [
        ("names", schema.names.as_deref().map(Value::texts)),
        ("types", given.map(Value::texts)),
        ("max_bin", data.max_bin().map(Value::text)),
        ("group_starts", data.group_starts().map(wide)),
        ("offsets", is_sparse.then(|| Value::numbers(csr.offsets.iter().map(|&at| at as i64)))),
        ("indices", is_sparse.then(|| Value::numbers(csr.indices.iter().map(|&at| at as i32)))),
    ];
    let fields = Field::ALL.map(|field| {
        (field.name(), data.field(field).map(|values| Value::numbers(values.iter().copied())))
    });
    let optional = optional.into_iter().chain(fields).filter_map(|(key, v)| Some((key, v?)));
    Ok(Value::object(always.into_iter().chain(optional)))
}

fn read(document: value::Field<'_>, is_literal: bool) -> Result<Dataset> {
    let texts = |key| document.find(key).map(value::Field::texts).transpose();
    let mut annotations = Annotations { types: texts("types")?, ..Annotations::default() };
    for field in Field::ALL {
        let values = document.find(field.name()).map(value::Field::floats);
        annotations.set_field(field, values.transpose()?);
    }
    let mut table = read_table(document)?;
    table.set_names(texts("names")?)?;
    if is_literal || document.get("is_literal")?.parse()? {
        table = table.literal();
    }
    let builder = Dataset::builder(&table).missing(document.get("missing")?.parse()?);
    let builder = builder.annotated(annotations);
    let mut data = match document.find("max_bin") {
        Some(max_bin) => builder.build_binned(max_bin.parse()?)?,
        None => builder.build()?,
    };
    let cuts = document.get("cuts")?.items()?;
    let cuts = cuts.map(|cuts| Ok((cuts.get("column")?.parse()?, cuts.get("lowest")?.floats()?)));
    data.restore_cuts(cuts.collect::<Result<_>>()?)?;
    if let Some(field) = document.find("group_starts") {
        let starts: Vec<u32> = field.integers_as()?;
        let sizes = starts.windows(2).map(|ends| ends[1].checked_sub(ends[0]));
        let sizes: Option<Vec<_>> = sizes.collect();
        data.set_groups(Some(&sizes.ok_or_else(|| field.is_not("ascending"))?))?;
    }
    Ok(data)
}

fn read_table(document: value::Field<'_>) -> Result<Table<'static>> {
    let (rows, columns): (usize, usize) =
        (document.get("rows")?.parse()?, document.get("columns")?.parse()?);
    let kinds = categories::read(&document.get("kinds")?.texts()?, document.find("cats"))?;
    let values = document.get("values")?.floats()?;
    let table = if let Some(offsets) = document.find("offsets") {
        let indices = document.get("indices")?.integers_as()?;
        Csr { offsets: offsets.integers_as()?, indices, values }.into_table(columns)?
    } else if kinds.iter().any(|kind| matches!(kind, Kind::Named(_))) {
        let dense = Table::from_vec(values, kinds.len())?;
        let name = |(column, kind): (Column<'static>, &Kind)| match kind {
            Kind::Named(names) => column.with_categories(names.clone()),
            _ => Ok(column),
        };
        let all = (0..kinds.len()).filter_map(|column| dense.column(column)).zip(&kinds);
        Table::from_columns(all.map(name).collect::<Result<_>>()?)?
    } else if columns == 0 {
        crate::bin::check_rows(rows)?;
        let (dtype, order) = (tensorwood_table::DType::F32, tensorwood_table::ByteOrder::NATIVE);
        Table::from_matrix(Matrix::from_bytes(&[], 0, dtype, order, [rows, 0], [0; 2])?)
    } else {
        Table::from_vec(values, columns)?
    };
    ensure!([table.rows(), table.columns()] == [rows, columns], "its shape is wrong");
    let is_codes = |kind: &Kind| matches!(kind, Kind::Codes { .. });
    if kinds.is_empty() {
        Ok(table)
    } else {
        table.with_categorical(kinds.iter().map(is_codes).collect())
    }
}

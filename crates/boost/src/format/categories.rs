//! Which columns are categorical, and their categories' names.

use std::iter::zip;
use std::sync::Arc;

use tensorwood_base::{Result, ensure};
use tensorwood_table::{Categories, DType, Kind, MAX_CATEGORIES, Schema};

use super::value::{Field, Value};

/// The feature type of a categorical column.
const CATEGORICAL: &str = "c";

/// XGBoost's numbers for the types of integer names.
const INTEGER_TYPES: [(i64, DType); 8] = {
    use DType::{I8, I16, I32, I64, U8, U16, U32, U64};
    [(15, I64), (9, I8), (10, U8), (11, I16), (12, U16), (13, I32), (14, U32), (16, U64)]
};

/// The `feature_types`: those `given`, as far as they agree with the schema.
pub(super) fn write_types<'a>(schema: &Schema, given: &'a [String]) -> Value<'a> {
    let described = if schema.kinds.iter().any(Kind::is_categorical) {
        schema.kinds.len()
    } else {
        given.len()
    };
    Value::words((0..described).map(|column| match given.get(column) {
        _ if schema.kind(column).is_categorical() => CATEGORICAL,
        Some(word) if word != CATEGORICAL => word,
        _ => "float",
    }))
}

/// The `cats`: each column's names, and their sorted order for XGBoost's binary search.
pub(super) fn write_names(schema: &Schema) -> Value<'static> {
    let (mut columns, mut segments, mut sorted) = (Vec::new(), Vec::new(), Vec::new());
    if schema.kinds.iter().any(|kind| matches!(kind, Kind::Named(_))) {
        segments.push(0);
        for kind in &schema.kinds {
            let (column, order) = match kind {
                Kind::Named(names) => write_column(names),
                _ => (strings(Vec::new(), Vec::new()), Vec::new()),
            };
            columns.push(column);
            sorted.extend(order);
            segments.push(sorted.len() as i32);
        }
    }
    Value::object([
        ("enc", Value::List(columns)),
        ("feature_segments", Value::numbers(segments)),
        ("sorted_idx", Value::numbers(sorted)),
    ])
}

fn write_column(names: &Categories) -> (Value<'static>, Vec<i32>) {
    let mut order: Vec<_> = (0..names.len() as i32).collect();
    if let Some(integers) = names.integers() {
        order.sort_unstable_by_key(|&code| integers[code as usize]);
        let known = INTEGER_TYPES.iter().find(|(_, dtype)| *dtype == names.dtype());
        let (number, dtype) = *known.unwrap_or(&INTEGER_TYPES[0]);
        let integers = integers.iter().copied();
        let values = match dtype {
            DType::I8 => Value::numbers(integers.map(|name| name as i8)),
            DType::U8 => Value::numbers(integers.map(|name| name as u8)),
            DType::I16 | DType::U16 => Value::numbers(integers.map(|name| name as i16)),
            DType::I32 | DType::U32 => Value::numbers(integers.map(|name| name as i32)),
            _ => Value::numbers(integers),
        };
        return (Value::object([("type", Value::Integer(number)), ("values", values)]), order);
    }
    // XGBoost stores and compares bytes as signed.
    let signed = |name| bytemuck::cast_slice::<u8, i8>(str::as_bytes(name));
    let names: Vec<_> = names.strings().into_iter().flatten().map(signed).collect();
    if !names.is_sorted() {
        // Most names differ in their first bytes, which compare at once as a number.
        let head = |name: &[i8]| {
            (0..8).fold(0_u64, |head, at| {
                head << 8 | name.get(at).map_or(0, |&byte| (byte as u8 ^ 0x80).into())
            })
        };
        let mut keys: Vec<_> =
            zip(&names, 0..).map(|(&name, code)| (head(name), name, code)).collect();
        keys.sort_unstable();
        order = keys.into_iter().map(|(_, _, code)| code).collect();
    }
    let mut offsets = Vec::with_capacity(names.len() + 1);
    offsets.push(0);
    names.iter().for_each(|name| offsets.push(offsets[offsets.len() - 1] + name.len() as i32));
    (strings(offsets, names.concat()), order)
}

fn strings(offsets: Vec<i32>, bytes: Vec<i8>) -> Value<'static> {
    Value::object([("offsets", Value::numbers(offsets)), ("values", Value::numbers(bytes))])
}

/// The schema's `kinds`. Files from before XGBoost 3.1 have no `cats`.
pub(super) fn read(types: &[String], cats: Option<Field<'_>>) -> Result<Vec<Kind>> {
    let of_type = |word: &String| {
        if word == CATEGORICAL { Kind::Codes { count: None } } else { Kind::Number }
    };
    let mut kinds: Vec<_> = types.iter().map(of_type).collect();
    if let Some(cats) = cats {
        let columns = cats.get("enc")?.items()?;
        if kinds.is_empty() {
            kinds.resize(columns.len(), Kind::Number);
        }
        ensure!(
            columns.len() == 0 || columns.len() == kinds.len(),
            "the model has {} column types, but categories for {} columns",
            kinds.len(),
            columns.len()
        );
        for (kind, column) in zip(&mut kinds, columns) {
            if let Some(names) = read_column(column)? {
                ensure!(
                    names.len() <= MAX_CATEGORIES,
                    "a column has more than {MAX_CATEGORIES} categories"
                );
                *kind = Kind::Named(Arc::new(names));
            }
        }
    }
    Ok(if kinds.iter().any(Kind::is_categorical) { kinds } else { Vec::new() })
}

fn read_column(column: Field<'_>) -> Result<Option<Categories>> {
    let field = column.get("values")?;
    let values = field.integers()?;
    let Some(offsets) = column.find("offsets") else {
        // UBJSON has no wide unsigned types, so XGBoost stores their bits as signed.
        let number = column.get("type")?.integer()?;
        let dtype = INTEGER_TYPES
            .iter()
            .find(|known| known.0 == number)
            .map_or(DType::I64, |known| known.1);
        let mask = match dtype {
            DType::U16 => u16::MAX.into(),
            DType::U32 => u32::MAX.into(),
            _ => -1,
        };
        let names = values.into_iter().map(|value| value & mask).collect();
        return Ok(Some(Categories::from_integers(names).with_dtype(dtype)));
    };
    let ends: Vec<usize> = offsets.integers_as()?;
    if ends.is_empty() {
        return Ok(None);
    }
    let text = String::from_utf8(values.into_iter().map(|byte| byte as u8).collect());
    let text = text.map_err(|_| field.is_not("UTF-8"))?;
    let names: Option<Vec<_>> = ends.windows(2).map(|pair| text.get(pair[0]..pair[1])).collect();
    let names = names.ok_or_else(|| offsets.is_not("a list of the places where names start"))?;
    Ok(Some(Categories::from_strings(names)))
}

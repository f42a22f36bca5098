//! Arrow's types, with nulls, slices and chunks.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::*;
use arrow_buffer::i256;
use tensorwood_table::{Category, Column, Reading, Schema, Table};

use crate::{NAN, assert_refused, cells, frame, own_values, seen};

/// Reads the second and third values of `array`, twice, as two chunks.
fn read(array: impl Array + 'static) -> Vec<Option<f32>> {
    let chunk = Array::slice(&array, 1, 2);
    own_values(&frame([(
        "c",
        Column::from_arrow(&[chunk.clone(), chunk.slice(0, 0), chunk]).unwrap(),
    )]))
}

#[test]
fn numbers_and_times() {
    let twice = |value: f32| cells(&[NAN, value, NAN, value]);
    assert_eq!(read(Int8Array::from(vec![Some(1), None, Some(-3)])), twice(-3.0));
    assert_eq!(
        read(UInt64Array::from(vec![Some(1), None, Some(u64::MAX)])),
        twice(u64::MAX as f32)
    );
    assert_eq!(read(Float64Array::from(vec![Some(1.0), None, Some(0.1)])), twice(0.1));
    assert_eq!(read(BooleanArray::from(vec![Some(false), None, Some(true)])), twice(1.0));
    assert_eq!(read(NullArray::new(3)), twice(NAN));
    assert_eq!(read(Date32Array::from(vec![Some(0), None, Some(2)])), twice(172_800.0));
    assert_eq!(
        read(TimestampMicrosecondArray::from(vec![Some(0), None, Some(-1_500_000)])),
        twice(-1.5)
    );
    assert_eq!(read(DurationMillisecondArray::from(vec![Some(0), None, Some(250)])), twice(0.25));
    let decimal = Decimal128Array::from(vec![Some(0), None, Some(-1234)]);
    assert_eq!(read(decimal.with_precision_and_scale(10, 2).unwrap()), twice(-12.34));
    let wide = Decimal256Array::from(vec![Some(i256::ZERO), None, Some(i256::from(-1234))]);
    assert_eq!(read(wide.with_precision_and_scale(50, 2).unwrap()), twice(-12.34));
}

#[test]
fn strings_get_sorted_categories() {
    let (values, expected) = (vec![Some("a"), Some("z"), Some("b")], cells(&[1.0, 0.0, 1.0, 0.0]));
    assert_eq!(read(StringArray::from(values.clone())), expected);
    assert_eq!(read(LargeStringArray::from(values.clone())), expected);
    assert_eq!(read(StringViewArray::from(values)), expected);
}

#[test]
fn dictionaries_keep_their_order_and_lose_their_nulls() {
    let chunk = |keys: Vec<Option<i8>>, values: ArrayRef| {
        Arc::new(DictionaryArray::new(keys.into(), values)) as ArrayRef
    };
    let column = Column::from_arrow(&[
        chunk(
            vec![Some(2), Some(1), None],
            Arc::new(StringArray::from(vec![Some("z"), None, Some("a")])),
        ),
        chunk(vec![Some(0), Some(1)], Arc::new(StringArray::from(vec!["b", "z"]))),
    ])
    .unwrap();
    assert!(column.categories().unwrap().iter().eq(["z", "a", "b"].map(Category::Text)));
    assert!(column.codes().eq([Some(1), None, None, Some(2), Some(0)]));

    let floats = chunk(
        vec![Some(0), Some(1), Some(2)],
        Arc::new(Float64Array::from(vec![7.0, f64::NAN, 3.0])),
    );
    let column = Column::from_arrow(&[floats]).unwrap();
    assert_eq!(column.categories().unwrap().integers().unwrap(), [7, 3]);
    assert!(column.codes().eq([Some(0), None, Some(1)]));
}

#[test]
fn an_unsupported_column_fails_only_when_used() {
    let lists =
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])])) as ArrayRef;
    let batch =
        RecordBatch::try_from_iter([("tags", lists), ("x", Arc::new(Int32Array::from(vec![4])))])
            .unwrap();
    let table = Table::from_arrow(&batch.schema(), &[batch]).unwrap();
    assert_refused(Schema::of(&table, NAN), "column `tags`: type List");
    let schema = |name: &str| Schema { names: Some([name.into()].into()), ..Schema::numbers(1) };
    assert_eq!(seen(&schema("x"), &table, Reading::default()).unwrap(), [Some(4.0)]);
    assert_refused(seen(&schema("tags"), &table, Reading::default()), "column `tags`");
}

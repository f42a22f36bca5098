//! Every type and layout reads as the plain numbers that it was made from.

use proptest::collection::vec;
use proptest::prelude::*;
use tensorwood_base::warning::capture;
use tensorwood_table::{ByteOrder, Column, DType, Matrix, Reading, Schema, Table, TimeUnit, Zeros};

use crate::{NAN, assert_refused, cells, cpu, frame, own_values, seeded, seen};

const DTYPES: [DType; 11] = {
    use DType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64]
};

/// The little-endian bytes of something like `value`, and the number that they hold.
fn encode(dtype: DType, value: i64) -> (Vec<u8>, f32) {
    macro_rules! of {
        ($value:expr) => {
            ($value.to_le_bytes().to_vec(), $value as f32)
        };
    }
    match dtype {
        DType::Bool => (vec![value as u8 & 3], f32::from(value & 3 != 0)),
        DType::I8 => of!(value as i8),
        DType::I16 => of!(value as i16),
        DType::I32 => of!(value as i32),
        DType::I64 => of!(value),
        DType::U8 => of!(value as u8),
        DType::U16 => of!(value as u16),
        DType::U32 => of!(value as u32),
        DType::U64 => of!(value as u64),
        DType::F32 => of!(f32::from_bits(value as u32)),
        _ => of!(f64::from_bits(value as u64 & 0xbfff_ffff_ffff_ffff | 0x3800 << 48)),
    }
}

fn taken(table: &Table, rows: &[usize]) -> Table<'static> {
    table.take_rows(cpu(), rows).unwrap()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn dense_layouts(
        dtype in prop_oneof![proptest::sample::select(&DTYPES[..]), Just(DType::F32), Just(DType::F64)],
        (rows, columns) in (0..50usize, 0..22usize),
        (big, fortran, flip_rows, flip_columns) in (prop::bool::weighted(0.2), any::<bool>(), prop::bool::weighted(0.2), prop::bool::weighted(0.2)),
        (misalign, step, padding) in (0..3usize, prop_oneof![3 => Just(1usize), 1 => 2..4usize], 0..3usize),
        numbers in vec(any::<i64>(), 50 * 22),
    ) {
        let inner = dtype.size() * step;
        let outer = inner * if fortran { rows } else { columns } + padding;
        let pitches = if fortran { [inner, outer] } else { [outer, inner] };
        let place = |i: usize, count: usize, flip: bool| if flip { count.max(1) - 1 - i } else { i };
        let at = |row, column| misalign + place(row, rows, flip_rows) * pitches[0] + place(column, columns, flip_columns) * pitches[1];
        let mut bytes = vec![0xAB; misalign + (rows + 1) * pitches[0] + (columns + 1) * pitches[1]];
        let mut expected = Vec::new();
        for (i, &number) in numbers[..rows * columns].iter().enumerate() {
            let (mut encoded, value) = encode(dtype, number);
            if big {
                encoded.reverse();
            }
            bytes[at(i / columns, i % columns)..][..encoded.len()].copy_from_slice(&encoded);
            expected.push(value);
        }
        let sign = |pitch: usize, flip| if flip { -(pitch as isize) } else { pitch as isize };
        let strides = [sign(pitches[0], flip_rows), sign(pitches[1], flip_columns)];
        let order = if big { ByteOrder::Big } else { ByteOrder::Little };
        let table = Table::from_matrix(Matrix::from_bytes(&bytes, at(0, 0), dtype, order, [rows, columns], strides).unwrap());
        prop_assert_eq!(own_values(&table), cells(&expected));
        prop_assert_eq!(own_values(&taken(&table, &Vec::from_iter(rows / 2..rows))), cells(&expected[rows / 2 * columns..]));
        prop_assert_eq!(own_values(&table.into_owned(cpu()).unwrap()), cells(&expected));
    }

    #[test]
    fn chunks_with_nulls(chunks in vec((vec((any::<i16>(), prop::bool::weighted(0.2)), 0..120), 0..3u8, 0..20usize), 1..6)) {
        let bitmaps = Vec::from_iter(chunks.iter().map(|(rows, _, offset)| {
            let mut bits = vec![0u8; (offset + rows.len()).div_ceil(8)];
            rows.iter().zip(*offset..).for_each(|(row, bit)| bits[bit / 8] |= u8::from(!row.1) << (bit % 8));
            bits
        }));
        let mut expected = Vec::new();
        let parts = chunks.iter().zip(&bitmaps).map(|((rows, style, offset), bits)| {
            expected.extend(rows.iter().map(|&(value, null)| (!null || *style == 0).then_some(f32::from(value))));
            let (values, mask): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
            match style {
                0 => Column::new(values),
                1 => Column::masked(values, mask).unwrap(),
                _ => Column::with_validity(values, bits, *offset).unwrap(),
            }
        });
        let table = Table::from_columns(vec![Column::concat(parts.collect()).unwrap(); 5]).unwrap();
        let mut expected = Vec::from_iter(expected.iter().flat_map(|&value| [value; 5]));
        prop_assert_eq!(&own_values(&table), &expected);
        prop_assert_eq!(&own_values(&table.clone().into_owned(cpu()).unwrap()), &expected);
        expected.reverse();
        prop_assert_eq!(own_values(&taken(&table, &Vec::from_iter((0..table.rows()).rev()))), expected);
    }

    #[test]
    fn sparse_formats(mut entries in vec((0..12usize, 0..9usize, -2..3i8), 0..60), canonical: bool) {
        if canonical {
            entries.sort_unstable();
            entries.dedup_by_key(|entry| (entry.0, entry.1));
        }
        let mut expected = [None; 12 * 9];
        for &(row, column, value) in &entries {
            *expected[row * 9 + column].get_or_insert(0.0) += f32::from(value);
        }
        let compress = |count: usize, major: fn(&(usize, usize, i8)) -> (usize, usize)| {
            let mut sorted = entries.clone();
            sorted.sort_by_key(|entry| major(entry).0);
            let offsets = (0..=count).map(|i| sorted.partition_point(|entry| major(entry).0 < i) as i64);
            let indices = sorted.iter().map(|entry| major(entry).1 as i32);
            (Vec::from_iter(offsets), Vec::from_iter(indices), Vec::from_iter(sorted.iter().map(|entry| f64::from(entry.2))))
        };
        let (csr, csc) = (compress(12, |entry| (entry.0, entry.1)), compress(9, |entry| (entry.1, entry.0)));
        let (rows, (columns, values)): (Vec<_>, (Vec<_>, Vec<_>)) = entries.iter().map(|&(r, c, v)| (r as u64, (c as i64, v))).unzip();
        for table in [
            Table::from_csr([12, 9], csr.0, csr.1, csr.2).unwrap(),
            Table::from_csc([12, 9], csc.0, csc.1, csc.2).unwrap(),
            Table::from_coo([12, 9], rows, columns, values).unwrap(),
        ] {
            prop_assert_eq!(own_values(&table), expected);
            prop_assert_eq!(own_values(&taken(&table, &[3, 4])), &expected[27..45]);
            let dense = Schema { zeros: Zeros::AbsentIsZero, ..Schema::numbers(9) };
            prop_assert_eq!(seen(&dense, &table, Reading::default()).unwrap(), expected.map(|value| value.or(Some(0.0))));
            prop_assert_eq!(own_values(&table.into_owned(cpu()).unwrap()), expected);
        }
    }
}

fn decode(bytes: &[u8], dtype: DType) -> Vec<f64> {
    let (shape, strides) = ([bytes.len() / dtype.size(), 1], [dtype.size() as isize, 0]);
    Column::new(Matrix::from_bytes(bytes, 0, dtype, ByteOrder::Little, shape, strides).unwrap())
        .to_f64()
}

#[test]
fn every_half_float() {
    let bytes = Vec::from_iter((0..=u16::MAX).flat_map(u16::to_le_bytes));
    for (bits, value) in decode(&bytes, DType::F16).into_iter().enumerate() {
        let (exponent, fraction) = (bits as i32 >> 10 & 31, (bits & 1023) as f64 / 1024.0);
        let magnitude = match exponent {
            0 => fraction / 16384.0,
            31 if fraction == 0.0 => f64::INFINITY,
            31 => f64::NAN,
            _ => (1.0 + fraction) * 2f64.powi(exponent - 15),
        };
        let expected = if bits >> 15 == 1 { -magnitude } else { magnitude };
        assert!(value == expected || value.is_nan() && expected.is_nan(), "{bits:#x} gave {value}");
    }
}

#[test]
fn an_instant_is_the_same_in_every_unit() {
    let day = 19_677i64;
    for (unit, per_day) in
        [(TimeUnit::Day, 1), (TimeUnit::Hour, 24), (TimeUnit::Nanosecond, 86_400_000_000_000)]
    {
        let values = decode(
            &[(day * per_day).to_le_bytes(), i64::MIN.to_le_bytes()].concat(),
            DType::Time64(unit),
        );
        assert_eq!(values[0], 1_700_092_800.0);
        assert!(values[1].is_nan());
    }
}

#[test]
fn zero_strides_repeat_and_wide_floats_saturate() {
    let bytes = 1e300f64.to_le_bytes();
    let matrix =
        Matrix::from_bytes(&bytes, 0, DType::F64, ByteOrder::Little, [20, 5], [0, 0]).unwrap();
    assert_eq!(own_values(&Table::from_matrix(matrix)), [Some(f32::INFINITY); 100]);
}

#[test]
fn plain_rows_are_borrowed() {
    let values = [1.0, NAN, 3.0, 4.0];
    let table = Table::from_rows(&values, 2).unwrap();
    let view = Schema::numbers(2).view(&table, Reading::default()).unwrap();
    assert!(std::ptr::eq(view.as_rows().unwrap(), &values[..]));
}

#[test]
fn bad_shapes_and_indices_are_refused() {
    let matrix = |shape, strides| {
        Matrix::from_bytes(&[0; 16], 0, DType::F32, ByteOrder::Big, shape, strides)
    };
    assert_refused(matrix([2, 2], [8, 8]), "does not fit");
    assert_refused(matrix([2, 2], [-8, 4]), "does not fit");
    assert_refused(matrix([usize::MAX, 2], [0, 0]), "overflows");
    assert_refused(Table::from_rows(&[1, 2, 3], 2), "do not fill");
    assert_refused(Table::from_columns(vec![Column::missing(1), Column::missing(2)]), "has 2 rows");
    assert_refused(Column::masked(vec![1, 2], vec![true]), "mask");
    assert_refused(Column::with_validity(vec![1, 2], &[0], 7), "too short");
    let csr = |offsets: Vec<i32>, indices: Vec<i64>| {
        Table::from_csr([2, 3], offsets, indices, vec![1.0, 2.0])
    };
    assert_refused(csr(vec![0, 1, 2], vec![0, 3]), "in column 3");
    assert_refused(csr(vec![0, 1, 2], vec![0, -1]), "in column -1");
    assert_refused(csr(vec![0, 1, 2], vec![0, 1 << 32]), "in column");
    assert_refused(csr(vec![0, 2, 1], vec![0, 1]), "must rise");
    assert_refused(csr(vec![0, 1, 3], vec![0, 1]), "must rise");
    assert_refused(csr(vec![0, 2], vec![0, 1]), "needs 3 offsets");
    assert_refused(Table::from_coo([2, 3], vec![2], vec![0], vec![1.0]), "in row 2");
}

#[test]
fn merged_values_are_named() {
    let column =
        |value: fn(f64) -> f64| Column::new(Vec::from_iter((0..60).map(|i| value(i.into()))));
    let table = frame([
        ("epoch", Column::new(Vec::from_iter(1_700_000_000i64..1_700_000_060))),
        ("tiny", column(|i| i * 1e-50)),
        ("fine", column(f64::sqrt)),
        ("noise", column(|i| (0.1 + i) - i)),
        ("constant", column(|_| 1e-50)),
    ]);
    let ((), warnings) = capture(|| table.warn_of_merged_values());
    assert!(warnings[0].contains("of column `epoch`, column `tiny`;"), "{warnings:?}");
}

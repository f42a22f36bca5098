//! Tables, read through schemas.

#[cfg(feature = "arrow")]
mod arrow;
#[cfg(feature = "files")]
mod csv;
#[cfg(feature = "files")]
mod files;
mod joining;
mod layouts;
mod matching;

use proptest::test_runner::{Config, RngSeed};
use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result};
use tensorwood_table::{Column, Reading, Schema, Table};

const NAN: f32 = f32::NAN;

fn cpu() -> Cpu {
    Cpu::new(0).unwrap()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

fn frame<'a, const N: usize>(columns: [(&str, Column<'a>); N]) -> Table<'a> {
    let (names, columns): (Vec<_>, _) =
        columns.into_iter().map(|(name, column)| (name.to_owned(), column)).unzip();
    Table::from_columns(columns).unwrap().with_names(names).unwrap()
}

/// Values that compare equal when both are missing.
fn cells(values: &[f32]) -> Vec<Option<f32>> {
    values.iter().map(|&value| (!value.is_nan()).then_some(value)).collect()
}

fn levels() -> Vec<Level> {
    let level = |name| {
        let _patch = tensorwood_base::knobs::patch("simd", name).unwrap();
        cpu().level()
    };
    vec![level("scalar"), level("avx2"), level("auto")]
}

/// The row-major values that `schema` sees, after checking that every way of reading agrees.
fn seen(schema: &Schema, table: &Table, reading: Reading) -> Result<Vec<Option<f32>>> {
    let view = schema.view(table, reading)?;
    let (rows, width) = (view.rows(), view.columns());
    let mut values = vec![7.0; rows * width];
    view.read_rows(0..rows, &mut values);
    let all = cells(&values);
    if let Some(direct) = view.as_rows() {
        assert_eq!(cells(direct), all);
    }
    for row in 0..rows {
        let mut values = vec![7.0; width];
        view.read_rows(row..row + 1, &mut values);
        assert_eq!(cells(&values), all[row * width..][..width]);
        if view.is_sparse() {
            values.fill(NAN);
            view.for_each_entry(row, |column, value| values[column as usize] = value);
            assert_eq!(cells(&values), all[row * width..][..width]);
        }
    }
    for (level, (part, gap)) in levels()
        .into_iter()
        .flat_map(|level| [(level, (0..rows, 99)), (level, (rows / 3..rows, 5))])
    {
        let columns = Vec::from_iter((0..width as u32).filter(|column| column % gap != gap - 1));
        let stride = part.len() + 3;
        let mut values = vec![7.0; columns.len() * stride];
        view.read_columns(level, &columns, part.clone(), &mut values, stride);
        for (&column, values) in columns.iter().zip(values.chunks(stride)) {
            let expected = part.clone().map(|row| all[row * width + column as usize]);
            assert_eq!(
                cells(values),
                Vec::from_iter(expected.chain([Some(7.0); 3])),
                "{}",
                level.name()
            );
        }
    }
    Ok(all)
}

/// The values of a table as its own schema sees them.
fn own_values(table: &Table) -> Vec<Option<f32>> {
    seen(&Schema::of(table, NAN).unwrap(), table, Reading::default()).unwrap()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, expected: &str) {
    let message = outcome.err().expect("it should be refused").to_string();
    assert!(message.contains(expected), "`{expected}` is not in: {message}");
}

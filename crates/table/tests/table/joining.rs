//! Tables made from other tables.

use proptest::prelude::*;
use tensorwood_table::{Column, Csr, Reading, Schema, Table};

use crate::{NAN, cells, cpu, frame, seeded, seen};

/// The same rows as a dense table, a frame or a sparse table.
fn in_layout(values: &[f32], width: usize, layout: usize) -> Table<'static> {
    let dense = Table::from_vec(values.to_vec(), width).unwrap();
    match layout {
        0 => dense,
        1 => Table::from_columns((0..width).filter_map(|at| dense.column(at)).collect()).unwrap(),
        _ => {
            let mut csr = Csr::default();
            let view = Schema::numbers(width).view(&dense, Reading::default()).unwrap();
            csr.extend(&view, |value| !value.is_nan()).unwrap();
            csr.into_table(width).unwrap()
        }
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn batches_in_any_layouts_join_and_blank_like_their_values(
        width in 1_usize..4,
        batches in prop::collection::vec((prop::collection::vec(0_u8..4, 0..20), 0_usize..3), 1..5),
    ) {
        let (mut all, mut tables) = (Vec::new(), Vec::new());
        for (picks, layout) in batches {
            let picks = &picks[..picks.len() / width * width];
            let values = Vec::from_iter(picks.iter().map(|&at| [NAN, 0.0, -9.0, 2.5][at as usize]));
            tables.push(in_layout(&values, width, layout));
            all.extend(values);
        }
        let (joined, schema) = (Table::concat(tables).unwrap(), Schema::numbers(width));
        prop_assert_eq!(seen(&schema, &joined, Reading::default()).unwrap(), cells(&all));

        let blanked = joined.to_blanked(cpu(), -9.0).unwrap();
        all.iter_mut().filter(|value| **value == -9.0).for_each(|value| *value = NAN);
        prop_assert_eq!(seen(&schema, &blanked, Reading::default()).unwrap(), cells(&all));
    }
}

fn towns(names: &[&str]) -> Table<'static> {
    frame([("town", Column::from_strings(names.iter().map(Some)).unwrap())])
}

#[test]
fn joined_batches_have_the_categories_of_all() {
    let joined = Table::concat(vec![towns(&["Cork", "Ayr"]), towns(&["Bath", "Cork"])]).unwrap();
    let schema = Schema::of(&joined, NAN).unwrap();
    assert_eq!(schema, Schema::of(&towns(&["Ayr", "Bath", "Cork"]), NAN).unwrap());
    assert_eq!(seen(&schema, &joined, Reading::default()).unwrap(), cells(&[2.0, 0.0, 1.0, 2.0]));

    let numbers = frame([("town", Column::new(vec![1]))]);
    let refusal = Table::concat(vec![towns(&["Ayr"]), numbers]).unwrap_err().to_string();
    assert!(refusal.contains("column `town` holds named categories, but numbers"), "{refusal}");
}

#[test]
fn a_recoded_frame_has_the_given_codes() {
    let kinds = Schema::of(&towns(&["Ayr", "Bath", "Cork"]), NAN).unwrap().kinds;
    let recoded = towns(&["Cork", "Bath"]).recoded(&kinds).unwrap();
    assert_eq!(recoded.column(0).unwrap().to_f32(), [2.0, 1.0]);
    assert_eq!(Schema::of(&recoded, NAN).unwrap().kinds, kinds);
    assert!(towns(&["Deal"]).recoded(&kinds).unwrap_err().to_string().contains("`Deal`"));
}

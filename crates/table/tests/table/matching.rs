//! Columns match by name, and categories by value.

use tensorwood_table::{Categories, Column, Kind, Reading, Schema, Table, Unseen, Zeros};

use crate::{NAN, assert_refused, cells, cpu, frame, own_values, seen};

const STRICT: Reading = Reading { missing: None, unseen: Unseen::Error, match_names: true };

fn strings(values: &[&str]) -> Column<'static> {
    Column::from_strings(values.iter().map(|value| (!value.is_empty()).then_some(value))).unwrap()
}

fn coded(codes: &[i32], categories: Categories) -> Column<'static> {
    Column::new(codes.to_vec()).with_categories(categories).unwrap()
}

fn trained_on(column: Column) -> Schema {
    Schema::of(&frame([("c", column)]), NAN).unwrap()
}

#[track_caller]
fn assert_reads(schema: &Schema, table: &Table, expected: &[f32]) {
    assert_eq!(seen(schema, table, Reading::default()).unwrap(), cells(expected));
}

#[test]
fn names_decide_the_columns() {
    let one = |value: i32| Column::new(vec![value]);
    let schema = Schema::of(&frame([("age", one(0)), ("height", one(0))]), NAN).unwrap();
    let shuffled =
        frame([("id", strings(&["x"])), ("height", one(2)), ("id", one(9)), ("age", one(1))]);
    assert_reads(&schema, &shuffled, &[1.0, 2.0]);
    let names = || ["height", "other", "age"].map(String::from).to_vec();
    assert_reads(
        &schema,
        &Table::from_rows(&[2, 9, 1], 3).unwrap().with_names(names()).unwrap(),
        &[1.0, 2.0],
    );
    let sparse = Table::from_coo([1, 3], vec![0, 0], vec![0, 1], vec![2, 9]).unwrap();
    assert_reads(&schema, &sparse.with_names(names()).unwrap(), &[0.0, 2.0]);

    let swapped = frame([("height", one(2)), ("age", one(1))]);
    let by_position = Reading { match_names: false, ..Reading::default() };
    assert_eq!(seen(&schema, &swapped, by_position).unwrap(), cells(&[2.0, 1.0]));
    assert_refused(
        seen(&schema, &frame([("age", one(1)), ("Height", one(2))]), STRICT),
        "did you mean `Height`",
    );
    let twice = frame([("age", one(1)), ("height", one(2)), ("age", one(3))]);
    assert_refused(seen(&schema, &twice, STRICT), "more than one column `age`");
    assert_refused(Schema::of(&twice, NAN), "more than one column `age`");
}

#[test]
fn only_a_sparse_table_may_be_narrower() {
    let sparse = |width| Table::from_coo([1, width], vec![0], vec![0], vec![5]).unwrap();
    assert_reads(&Schema::numbers(2), &sparse(1), &[5.0, NAN]);
    assert_refused(seen(&Schema::numbers(2), &sparse(3), STRICT), "expects 2 columns");
    assert_refused(
        seen(&Schema::numbers(2), &Table::from_rows(&[5], 1).unwrap(), STRICT),
        "expects 2 columns",
    );
}

#[test]
fn a_matrix_reads_the_same_dense_or_sparse() {
    let dense = Table::from_rows(&[0, 5, 0], 3).unwrap();
    let sparse = Table::from_coo([1, 3], vec![0], vec![1], vec![5]).unwrap();
    for (training, marker, blank) in [(&dense, NAN, 0.0), (&sparse, NAN, NAN), (&dense, 0.0, NAN)] {
        let schema = Schema::of(training, marker).unwrap();
        assert_reads(&schema, &dense, &[blank, 5.0, blank]);
        assert_reads(&schema, &sparse, &[blank, 5.0, blank]);
    }
    let stored_zeros = Table::from_coo([1, 3], vec![0, 0], vec![0, 1], vec![0, 0]).unwrap();
    assert_eq!(Schema::of(&stored_zeros, NAN).unwrap().zeros, Zeros::AsGiven);
}

#[test]
fn the_marker_is_rounded_and_spares_codes() {
    let table =
        frame([("x", Column::new(vec![1.000_000_000_1, 2.0])), ("c", strings(&["b", "a"]))]);
    let schema = Schema::of(&table, 1.0).unwrap();
    assert_reads(&schema, &table, &[NAN, 1.0, 2.0, 0.0]);
    assert_reads(&schema, &Table::from_rows(&[1, 1], 2).unwrap(), &[NAN, 1.0]);
    let other = Reading { missing: Some(2.0), ..STRICT };
    assert_eq!(seen(&schema, &table, other).unwrap(), cells(&[1.0, 1.0, NAN, 0.0]));
}

#[test]
fn categories_match_by_value() {
    let schema = trained_on(strings(&["b", "é", "", "a"]));
    let given = || Categories::from_strings(["é", "new", "a"]);
    // With few rows the codes in use are looked up, and with many the whole dictionary.
    for repeats in [1, 10] {
        let table = |codes: [i32; 2]| frame([("c", coded(&codes.repeat(repeats), given()))]);
        assert_eq!(
            seen(&schema, &table([0, 2]), STRICT).unwrap(),
            cells(&[2.0, 0.0].repeat(repeats))
        );
        assert_reads(&schema, &table([-1, 1]), &[NAN, NAN].repeat(repeats));
        assert_refused(
            seen(&schema, &table([-1, 1]), STRICT),
            "row 1 of column `c` has the category `new`",
        );
    }
}

#[test]
fn numbers_match_their_text() {
    let large = (1 << 53) + 1;
    let schema = trained_on(coded(&[0], Categories::from_integers(vec![30, large, 1])));
    assert_reads(
        &schema,
        &frame([("c", strings(&["30", "30.0", "True", "x"]))]),
        &[0.0, 0.0, 2.0, NAN],
    );
    assert_reads(
        &schema,
        &frame([("c", Column::new(vec![1.0, 30.0, 1.5, f64::NAN]))]),
        &[2.0, 0.0, NAN, NAN],
    );
    let integers = frame([("c", Column::new(vec![large, large - 1]))]);
    assert_reads(&schema, &integers, &[1.0, NAN]);
    assert_reads(&schema, &integers.into_owned(cpu()).unwrap(), &[1.0, NAN]);

    let floats = trained_on(coded(&[0], Categories::from_numbers(vec![0.1f32, 2.0])));
    assert_reads(&floats, &frame([("c", Column::new(vec![2.0, 0.1]))]), &[1.0, 0.0]);
    let text = trained_on(strings(&["007", "7"]));
    assert_reads(&text, &frame([("c", coded(&[0], Categories::from_integers(vec![7])))]), &[1.0]);
    assert_refused(
        seen(&trained_on(strings(&["a"])), &frame([("c", Column::new(vec![0]))]), STRICT),
        "held text",
    );
}

#[test]
fn a_plain_array_holds_codes() {
    let schema = trained_on(coded(&[0], Categories::from_integers(vec![10, 20])));
    assert_reads(&schema, &Table::from_rows(&[1.0, -1.0, NAN], 1).unwrap(), &[1.0, NAN, NAN]);
    for value in [10.0, 0.5, -2.0, f32::INFINITY] {
        let table = Table::from_vec(vec![0.0, value], 1).unwrap();
        assert_refused(seen(&schema, &table, Reading::default()), "row 1 holds");
    }
}

#[test]
fn columns_of_codes() {
    let codes = |values: Vec<f32>| {
        Table::from_vec(values, 1).unwrap().with_categorical(vec![true]).unwrap()
    };
    let schema = Schema::of(&codes(vec![2.0, -9.0, NAN]), -9.0).unwrap();
    assert_eq!(schema.kinds, [Kind::Codes { count: Some(3) }]);
    for repeats in [1, 40] {
        assert_reads(
            &schema,
            &codes([2.0, 3.0, -9.0].repeat(repeats)),
            &[2.0, NAN, NAN].repeat(repeats),
        );
    }
    assert_refused(seen(&schema, &codes(vec![3.0]), STRICT), "never saw");
    for value in [-1.0, 0.5, 16_777_216.0] {
        assert_refused(Schema::of(&codes(vec![value]), NAN), "codes are whole numbers");
    }
    let named = frame([("c", coded(&[1, -1], Categories::from_strings(["b", "a"])))]);
    assert_refused(seen(&schema, &named, STRICT), "held category codes");
    let foreign = Schema { kinds: vec![Kind::Codes { count: None }], ..Schema::numbers(1) };
    assert_reads(&foreign, &named, &[1.0, NAN]);
    assert_refused(seen(&foreign, &frame([("c", strings(&["a"]))]), STRICT), "held category codes");
}

#[test]
fn text_is_no_number_unless_it_is_all_missing() {
    let schema = trained_on(Column::new(vec![1.5]));
    assert_refused(
        seen(&schema, &frame([("c", strings(&["", "1.5"]))]), STRICT),
        "column `c` held numbers",
    );
    assert_reads(&schema, &frame([("c", strings(&[""]))]), &[NAN]);
}

#[test]
fn repeated_and_differing_dictionaries_merge() {
    let repeated = coded(&[0, 1, 2], Categories::from_strings(["a", "b", "a"]));
    assert_eq!(own_values(&frame([("c", repeated.clone())])), cells(&[0.0, 1.0, 0.0]));
    let joined =
        Column::concat(vec![repeated, coded(&[0, 1, -1], Categories::from_strings(["c", "b"]))]);
    assert_eq!(
        own_values(&frame([("c", joined.unwrap())])),
        cells(&[0.0, 1.0, 0.0, 2.0, 1.0, NAN])
    );
}

#[test]
fn a_column_can_be_taken_out() {
    let mut table = Table::from_rows(&[1, 2, 3, 4], 2)
        .unwrap()
        .with_names(vec!["y".into(), "x".into()])
        .unwrap();
    assert_eq!(table.remove_column("y").unwrap().to_f32(), [1.0, 3.0]);
    assert_eq!(own_values(&table), cells(&[2.0, 4.0]));
    assert_refused(table.remove_column("y"), "no column `y`");
}

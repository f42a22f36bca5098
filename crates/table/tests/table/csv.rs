//! Delimited text, as people save it.

use std::fmt::Write;

use proptest::prelude::*;
use tensorwood_base::warning::capture;
use tensorwood_base::{Result, knobs};
use tensorwood_table::files::{self, Data, DecimalMark, Request};
use tensorwood_table::{Categories, Category, Column, DType, Reading, Schema};

use crate::{NAN, assert_refused, cells, cpu, frame, own_values, seeded, seen};

fn parse(text: &str, request: &Request) -> Result<Data> {
    files::parse(text.into(), request, cpu())
}

/// A column of `cells`, beside another so that the delimiter shows.
fn column(delimiter: char, cells: &[&str], request: &Request) -> Result<Column<'static>> {
    let rows = String::from_iter(cells.iter().map(|cell| format!("\"{cell}\"{delimiter}a\n")));
    Ok(parse(&format!("x{delimiter}other\n{rows}"), request)?.table.column(0).unwrap())
}

#[test]
fn every_way_of_saving_gives_the_same_table() {
    let read = |text| parse(text, &Request::default()).unwrap().table;
    let clean = read("size,kind,ok\n1.5,a b,true\n,c,false\n-2000,,true\n");
    assert_eq!(own_values(&clean), cells(&[1.5, 0.0, 1.0, NAN, 1.0, 0.0, -2000.0, NAN, 1.0]));
    for text in [
        "\u{feff}size,kind,ok\r\n1.5,a b,TRUE\r\nNA,c,False\r\n-2e3,NULL,true",
        "size,kind,ok\r1.5,a b,true\r?,c,false\r-2000,N/A,true\r",
        "size;kind;ok\n1,5;a b;true\n;c;false\n-2.000,0;;true\n",
        "sep=;\nsize;kind;ok\n1.5;a b;true\n;c;false\n-2000;;true\n",
        "size\tkind\tok\n1.5\ta b\ttrue\n\tc\tfalse\n-2000\t\ttrue\n",
        "size|kind|ok\n1.5|a b|true\n|c|false\n-2000||true\n",
        "\"size\",\"kind\",\"ok\"\n\"1.5\",\"a b\",\"true\"\n\"\",\"c\",false\n\"-2,000\",\"\",true\n",
        " size , kind , ok \n 1.5 , \"a b\", true\n , c\u{a0}, false\n\u{2212}2000, , true\n",
        "size, kind, ok\n1.5, \"a b\" , true\n, c, false\n \"-2,000\", , true\n",
        "size,kind,ok\n1.5,a b,true\n\u{feff}\"size\",\"kind\",\"ok\"\n,c,false\n-2000,,true\n",
        "Survey, 2024\n\nsize,kind,ok\n1.5,a b,true\n\n,,\n,c,false\n(2000),,true\n,,\n",
        "Survey,,,\n,,,\nsize,kind,ok,\n$1.50,a b,true,\n,c,false,\n-2 000,,true,\n",
        "size,kind,ok\n1.5,a b,true,\n,c,false,\n-2000,,true,\n",
        "Exported by,Survey,\nsize,kind,ok\n1.5,a b,true\n,c,false\n-2000,,true\n",
        "2024-01-05 10:30\nsize,kind,ok\n1.5,a b,true\n,c,false\n-2000,,true\n",
        "5 Jan 2024 10:30\nsize\tkind\tok\n1.5\ta b\ttrue\n\tc\tfalse\n-2000\t\ttrue\n",
        ",size,kind,ok\n0,150%,a b,true\n1,,c,false\n,size,kind,ok\n2,-2000,,true\n",
    ] {
        let table = read(text);
        assert_eq!(Schema::of(&table, NAN).unwrap(), Schema::of(&clean, NAN).unwrap(), "{text:?}");
        assert_eq!(own_values(&table), own_values(&clean), "{text:?}");
    }
}

#[test]
fn utf16_is_read_and_other_encodings_are_named() {
    let utf16 = Vec::from_iter("\u{feff}a\té\n1\t2\n".encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(
        files::parse(utf16, &Request::default(), cpu()).unwrap().table.names().unwrap(),
        ["a", "é"]
    );
    assert_refused(
        files::parse(b"a,b\n1,caf\xe9\n".into(), &Request::default(), cpu()),
        "line 2 is not UTF-8",
    );
}

#[test]
fn dates_are_seconds_since_1970() {
    let dates = [
        "1970-01-02",
        "1970/1/2",
        "2 Jan 1970",
        "January 2, 1970",
        "Jan 2 1970",
        "2 Jan 1970 00:00",
        "Jan 2, 1970 01:00:00 +01:00",
        "Jan 2, 1970, 12:00 AM",
        "1970-01-02 00:00",
        "1970-01-02T01:30:00+01:30",
        "1970-01-02T00:00:00.000Z",
        "1970-01-02T00:00:00Z",
    ];
    assert_eq!(column(',', &dates, &Request::default()).unwrap().to_f64(), [86_400.0; 12]);
    let leap = column(',', &["2024-02-29 23:59:58"], &Request::default());
    assert_eq!(leap.unwrap().to_f64(), [1_709_251_198.0]);
}

#[test]
fn ambiguity_is_refused_with_its_place() {
    let read = |delimiter, cells: &[&str]| column(delimiter, cells, &Request::default());
    assert_refused(
        read(',', &["1", "2", "tree", "4"]),
        "line 4, column `x`: `tree` is not a number",
    );
    assert_refused(
        read(',', &["unknown", "unknown", "unknown", "1.5", "2.5"]),
        "line 2, column `x`",
    );
    assert_refused(read(',', &["1", "2024-01-02", "3"]), "line 3, column `x`");
    assert_refused(read(',', &["2024-01-02", "2024-13-02"]), "is not a date");
    assert_refused(read(',', &["01/02/2024"]), "its day, its month or its year");
    assert_refused(read(',', &["24-Dec-23"]), "its day, its month or its year");
    assert_refused(read(',', &["1.5", "2.5", "3,5"]), "`3,5` is not a number");
    assert_refused(read(',', &["1,234"]), "decimal mark");
    assert_refused(read(';', &["1.234"]), "decimal mark");
    let comma = Request { decimal: Some(DecimalMark::Comma), ..Request::default() };
    assert_eq!(column(';', &["1.234", "1,234"], &comma).unwrap().to_f64(), [1234.0, 1.234]);
}

#[test]
fn damage_is_refused_with_its_place() {
    let read = |text| parse(text, &Request { label: Some("y"), ..Request::default() });
    assert_refused(read("x,y\n\"a\nb\",1\r\n\r\nc,2,3\nd,4\n"), "line 5 has 3 cells");
    assert_refused(read("x,y\na,1\nb\n"), "line 3 has 1 cell");
    assert_refused(read("x,y\na,1\n\"b,2\nc,3\n"), "line 3: a quote");
    assert_refused(read("x,y\n\"a,1\n\"b,2\nc,3\n"), "line 2: a quote");
    assert_refused(read("x,\"y\na,1\nb,2\n"), "line 1: a quote");
    assert_refused(read("x,y\n\"a\nb\",\"1"), "line 3: a quote");
    assert_refused(read("x,y\na,1\nb\0,2\n"), "line 3 has a NUL byte");
    assert_refused(read("x,y\na,1\n\nb,NA\n"), "line 4, column `y`: the label is missing");
    assert_refused(read("x,x,y\n1,2,3\n"), "more than one column `x`");
    assert_refused(read("x,y_\n1,2\n"), "did you mean `y_`");
    assert_refused(read("1,2\n3,4\n"), "no header");
    assert_refused(read(" \n"), "empty");
}

#[test]
fn the_request_settles_a_column() {
    let (x, unknown) = (["x".to_owned()], ["unknown".to_owned()]);
    let categorical = Request { categorical: &x, ..Request::default() };
    let names = |column: Column| {
        Vec::from_iter(column.categories().unwrap().iter().map(|name| name.to_string()))
    };
    assert_eq!(names(column(',', &["7", "007", "5+"], &categorical).unwrap()), ["007", "5+", "7"]);
    assert_eq!(names(column(',', &["10", "NA", "9"], &categorical).unwrap()), ["9", "10"]);
    let marked = Request { missing: &unknown, ..Request::default() };
    assert_eq!(
        cells(&column(',', &["1", "unknown"], &marked).unwrap().to_f32()),
        [Some(1.0), None]
    );
    assert_eq!(names(column(',', &["EU", "NA", "unknown"], &marked).unwrap()), ["EU", "NA"]);
    assert_eq!(column(',', &["True", ""], &Request::default()).unwrap().dtype(), DType::Bool);
    assert_refused(
        column(',', &["1"], &Request { ignore: &unknown, ..Request::default() }),
        "no column `unknown`",
    );
}

#[test]
fn likely_slips_get_a_warning() {
    let read = |cells: &[&str]| capture(|| column(',', cells, &Request::default()).unwrap());
    assert!(
        read(&["Dream", "dream.", "Dream"]).1[0]
            .starts_with("line 3, column `x`: `dream.` and `Dream`")
    );
    assert!(read(&["north", "south", "Total"]).1[0].contains("row of totals"));
    let (column, warnings) = read(&["Zu\u{308}rich", "total", "Zürich"]);
    assert!(column.codes().eq([0, 1, 0].map(Some)) && warnings.is_empty());
}

#[test]
fn a_header_may_differ_in_case_unless_that_is_ambiguous() {
    let read = |names: [&str; 2], text| {
        let schema = Schema { names: Some(names.map(String::from).into()), ..Schema::numbers(2) };
        let data = parse(text, &Request { schema: Some(&schema), ..Request::default() })?;
        seen(&schema, &data.table, Reading::default())
    };
    assert_eq!(read(["a", "b"], "B,A\n2,1\n").unwrap(), cells(&[1.0, 2.0]));
    assert_refused(read(["ab", "AB"], "ab,c\n1,2\n"), "no column `AB`");
    assert_refused(read(["ab", "AB"], "Ab,c\n1,2\n"), "no column `ab`");
    assert_refused(read(["ab", "c"], "Ab,AB,c\n1,2,3\n"), "no column `ab`");
}

#[test]
fn a_model_decides_the_kinds() {
    let codes = Column::new(vec![0])
        .with_categories(Categories::from_strings(["7", "007", "NA", " b"]))
        .unwrap();
    let schema = Schema::of(&frame([("code", codes), (" x", Column::new(vec![1]))]), NAN).unwrap();
    let request = Request { schema: Some(&schema), keep_empty_rows: true, ..Request::default() };
    let read = |text| seen(&schema, &parse(text, &request)?.table, Reading::default());
    let expected = [1.0, 1.0, 2.0, 2.0, NAN, NAN, 3.0, NAN];
    assert_eq!(
        read("x,junk,code\n1,1,007\n2,01/02/03,NA\n,,\n\n,x,b\n").unwrap(),
        cells(&expected)
    );
    assert!(capture(|| read("x,code\n1,7\n,\n")).1[0].starts_with("line 3: a row of empty cells"));
    assert_eq!(read("007,1\n").unwrap(), cells(&[1.0, 1.0]));
    assert_eq!(read("x,code\n").unwrap(), []);
    assert_refused(read("x,code\nten,7\n"), "line 2, column ` x`: `ten` is not a number");
    assert_refused(read("x,kode\n1,7\n"), "no column `code`");
}

#[test]
fn a_model_without_names_loses_no_row_to_a_header() {
    let schema = Schema::numbers(3);
    let request = Request { schema: Some(&schema), ..Request::default() };
    for text in [",,3\n4,5,6\n", "a,b,c\n,,3\n4,5,6\n", "0,1,2\n,,3\n4,5,6\n"] {
        assert_eq!(
            own_values(&parse(text, &request).unwrap().table),
            cells(&[NAN, NAN, 3.0, 4.0, 5.0, 6.0])
        );
    }
}

#[test]
fn a_first_row_without_words_is_never_a_title() {
    let schema = Schema::numbers(3);
    let request = Request { schema: Some(&schema), keep_empty_rows: true, ..Request::default() };
    let read = |first: &str| capture(|| parse(&format!("{first}\n4,5,6\n7,8,9\n"), &request));
    for first in ["true,false,true", "NA,NA,NA", ",,", "0,,", ",,0", ",0,1"] {
        assert_eq!(read(first).0.unwrap().table.rows(), 3, "{first}");
    }
    assert_refused(read("1,2").0, "line 1 has 2 cells");
    assert!(read("0,1,2").1[0].starts_with("line 1 counts from 0"));
    assert!(read("Survey").1[0].starts_with("line 1 is taken for a title"));
}

#[test]
fn a_row_that_holds_a_requested_name_is_not_the_header() {
    let read = |label, text| parse(text, &Request { label: Some(label), ..Request::default() });
    for (label, text) in [
        ("y", "age,smoker,y\n30,N,1,\n40,Y,2,\n50,N,3,\n"),
        ("y", "smoker,owner,y\nN,n,1\nY,y,2\nN,y,3\n"),
        ("y", "Survey of y\nsmoker,owner,y\nN,n,1\nY,y,2\nN,y,3\n"),
        ("y", "Exported,today\na,y\n0,1\n0,2\n0,3\n"),
        ("y", ",y\n0,1\n1,2\n2,3\n"),
        ("y", "a,y,,\ny,1,checked,twice\ny,2,,\nn,3,,\n"),
        ("spam", "guess,other,spam\nspam,spam,1\nham,spam,2\nham,ham,3\n"),
    ] {
        assert_eq!(read(label, text).unwrap().label.unwrap().to_f64(), [1.0, 2.0, 3.0], "{text}");
    }
    assert_refused(read("spam", "n,kind\n1,ham\n2,spam\n3,spam\n"), "no column `spam`");
    assert_refused(read("y", "a\ty\nr1\t0\ty\nr2\t1\ty\n"), "line 2 has 3 cells");
    let titled = read("spam", "Exported,today\na,spam\n0,spam\n1,ham\n");
    assert_eq!(titled.unwrap().table.names().unwrap(), ["a"]);
    for text in ["a,b,,,\n1,2,,mean,3\n3,4,,,\n5,6,,,\n", "a,b,\nx,A,late\ny,3,\nz,B,\n"] {
        let table = capture(|| parse(text, &Request::default())).0.unwrap().table;
        assert_eq!((table.rows(), &table.names().unwrap()[0][..]), (3, "a"), "{text}");
    }
    let nameless = capture(|| read("y", "x,,y\n1,2,3\n")).1;
    assert!(nameless[0].starts_with("column 2 has no name"));
}

#[test]
fn another_column_cannot_multiply_a_number_by_a_thousand() {
    let first = |text| Ok(parse(text, &Request::default())?.table.column(0).unwrap().to_f64());
    assert_refused(first("w,options\n1.250,\"1,2\"\n2.375,3\n"), "decimal mark");
    assert_refused(first("w\toptions\n1.250\t1,2\n2.375\t3\n"), "decimal mark");
    let request = Request { ignore: &["a".into()], ..Request::default() };
    assert_refused(parse("w\ta\n1.250\t0,5\n2.375\t1,5\n3.250\tk.A.\n", &request), "decimal mark");
    assert_refused(parse("w;a;b\n1.250;1.2;0,5\n", &request), "decimal mark");
    assert_refused(first("w;version\n1,250;1.2\n2,375;3\n"), "decimal mark");
    assert_refused(first("Version\t1,2\nw\ta\tb\n1,250\t1\t1\n"), "decimal mark");
    for text in [
        "w,options\n1.250,\"1,2\"\n2.375,none of them\n1.250,all\n",
        "w;x\n1.250;0.5\n2.375;3\n1.250;1\n",
        "w;x\n1,250;0,5\n2,375;3\n1,250;1\n",
        "w,x\n\"1,25\",1\n\"2,375\",3\n\"1,250\",1\n",
    ] {
        assert_eq!(first(text).unwrap(), [1.25, 2.375, 1.25], "{text}");
    }
}

#[test]
fn a_file_of_many_chunks() {
    const ROWS: usize = 5000;
    let padding = "\n,\"\"".repeat(250);
    let mut text = String::from("n,height,late,note\n");
    for row in 0..ROWS {
        let late = if row < 4000 { "" } else { "word" };
        writeln!(text, "{row},5'{}\",{late},\"{padding}\"", row / 1000).unwrap();
    }
    let table = parse(&text, &Request::default()).unwrap().table;
    let [n, height, late] = [0, 1, 2].map(|position| table.column(position).unwrap());
    assert!(n.to_f64().into_iter().eq((0..ROWS).map(|row| row as f64)));
    assert!(height.codes().eq((0..ROWS).map(|row| Some(row / 1000))));
    assert_eq!(height.categories().unwrap().get(4), Some(Category::Text("5'4\"")));
    assert!(late.codes().eq((0..ROWS).map(|row| (row >= 4000).then_some(0))));
    text.push_str("oops,a,b,c\n");
    assert_refused(
        parse(&text, &Request::default()),
        &format!("line {}, column `n`", ROWS * 251 + 2),
    );
}

#[test]
fn long_ids_keep_every_digit() {
    let read = |cells: &[&str]| column(',', cells, &Request::default()).unwrap().to_integers();
    let (signed, unsigned) = ((1 << 60) + 1, (1 << 63) + 1);
    assert_eq!(read(&["-7", "", &signed.to_string()]).unwrap(), [Some(-7), None, Some(signed)]);
    assert_eq!(read(&["7", &unsigned.to_string()]).unwrap(), [Some(7), Some(unsigned)]);
    assert_eq!(read(&["0.5", &signed.to_string()]), None);
    assert_eq!(read(&["1e18", &signed.to_string()]), None);
}

#[test]
fn optional_and_further_columns() {
    let names = ["a", "b", "c"].map(String::from);
    let schema = Schema { names: Some(names.clone().into()), ..Schema::numbers(3) };
    let request = Request { schema: Some(&schema), optional: &names[1..], ..Request::default() };
    assert_eq!(parse("C,a\n3,1\n", &request).unwrap().table.names().unwrap(), ["a", "c"]);
    assert_refused(parse("b,c\n2,3\n", &request), "no column `a`");
    assert_refused(parse("a,b,b\n1,2,3\n", &request), "more than one column `b`");

    let request = Request { label: Some("y"), further: &names[..2], ..Request::default() };
    let data = parse("b,x,y,a\n1,2,3,4\n\n5,6,7,8\n", &request).unwrap();
    assert_eq!(data.further, [[4.0, 8.0], [1.0, 5.0]]);
    assert_eq!(
        (data.table.names().unwrap(), &*data.places.of(1)),
        (&["x".to_owned()][..], "line 4")
    );
    assert_refused(
        parse("b,x,y,a\n,2,3,4\n", &request),
        "line 2, column `b`: the value is missing",
    );
}

#[test]
fn no_line_is_miscounted_where_blocks_meet() {
    // Each padding moves the ends of the blocks to another byte of the repeated rows.
    let rows = format!("1,\"{}\r\n\"\r\n\r\n", "n".repeat(1000));
    let before_cut = ((1 << 18) - rows.len()) / rows.len();
    for gap in 0..9 {
        let padding = " ".repeat((1 << 18) + gap - (before_cut + 1) * rows.len() - 1);
        let text = format!("x,note\r\n{padding}{}two,\r\n", rows.repeat(before_cut + 5));
        let line = 2 + 3 * (before_cut + 5);
        assert_refused(parse(&text, &Request::default()), &format!("line {line}, column `x`"));
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn what_is_written_is_read_back(
        rows in prop::collection::vec((any::<f64>(), -99_999..99_999, "[a-c][a-c,;\t\"\r\n é]{0,40}[x\"]"), 1..12),
        delimiter in prop::sample::select(&[",", ";", "\t"][..]),
        end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
        quotes_all: bool,
        simd in prop::sample::select(&["scalar", "avx2", "auto"][..]),
    ) {
        let mark = if delimiter == ";" { "," } else { "." };
        let quoted = |cell: String| match quotes_all || cell.contains(delimiter) || cell.contains(['\r', '\n']) {
            true => format!("\"{}\"", cell.replace('"', "\"\"")),
            false => cell,
        };
        let mut text = ["any", "cents", "text"].join(delimiter);
        for (any, cents, word) in &rows {
            let numbers = [format!("{any:e}"), format!("{:.2}", f64::from(*cents) / 100.0)];
            let cells = numbers.map(|number| number.replace('.', mark)).into_iter().chain([word.clone()]);
            text += &format!("{end}{}", Vec::from_iter(cells.map(quoted)).join(delimiter));
        }
        let _patch = knobs::patch("simd", simd).unwrap();
        let request = Request { categorical: &["text".into()], ..Request::default() };
        let table = capture(|| parse(&text, &request)).0.unwrap().table;
        let [any, cents, words] = [0, 1, 2].map(|position| table.column(position).unwrap());
        let names = words.categories().unwrap();
        let words = words.codes().map(|code| names.get(code.unwrap()).unwrap().to_string());
        let read = any.to_f64().into_iter().zip(cents.to_f64()).zip(words);
        let expected = rows.into_iter().map(|(any, cents, word)| ((any, f64::from(cents) / 100.0), word));
        prop_assert_eq!(Vec::from_iter(read), Vec::from_iter(expected));
    }
}

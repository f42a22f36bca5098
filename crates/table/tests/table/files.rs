//! Parquet, LIBSVM and gzip.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int32Array, RecordBatch, StringArray};
use flate2::write::GzEncoder;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use proptest::prelude::*;
use tensorwood_base::Result;
use tensorwood_table::files::{self, Data, Request};
use tensorwood_table::{Chunks, Column, Schema};

use crate::{NAN, assert_refused, cells, cpu, own_values, seeded};

fn parse(bytes: impl Into<Vec<u8>>) -> Result<Data> {
    files::parse(bytes.into(), &Request::default(), cpu())
}

fn parquet(compression: Compression) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([
        ("x", Arc::new(Float64Array::from(vec![Some(1.5), None, Some(3.0)])) as ArrayRef),
        ("y", Arc::new(StringArray::from(vec!["b", "a", "b"]))),
        ("zip", Arc::new(Int32Array::from(vec![900, 100, 900]))),
        ("__index_level_0__", Arc::new(Int32Array::from(vec![7, 8, 9]))),
    ])
    .unwrap();
    let properties = WriterProperties::builder().set_compression(compression).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    for part in [batch.slice(0, 2), batch.slice(2, 1)] {
        writer.write(&part).unwrap();
        writer.flush().unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn parquet_in_each_codec() {
    use Compression::*;
    let request = Request { label: Some("y"), categorical: &["zip".into()], ..Request::default() };
    for codec in [
        UNCOMPRESSED,
        SNAPPY,
        LZ4_RAW,
        GZIP(<_>::default()),
        ZSTD(<_>::default()),
        BROTLI(<_>::default()),
    ] {
        let data = files::parse(parquet(codec), &request, cpu()).unwrap();
        assert_eq!(own_values(&data.table), cells(&[1.5, 1.0, NAN, 0.0, 3.0, 1.0]));
        assert!(data.label.unwrap().codes().eq([1, 0, 1].map(Some)));
    }
}

#[test]
fn damaged_parquet_never_panics() {
    let whole = parquet(Compression::UNCOMPRESSED);
    assert_refused(parse(&whole[..whole.len() - 9]), "Parquet");
    let damage = |(at, flip): (usize, u8)| {
        let mut bytes = whole.clone();
        bytes[at] ^= flip;
        parse(bytes)
    };
    let flips = (4..whole.len()).flat_map(|at| [(at, 0x01), (at, 0xff)]);
    assert!(flips.map(damage).filter(Result::is_err).count() > 100);
}

#[test]
fn libsvm() {
    let data = parse("# made by hand\n0 qid:3\n+1 qid:3 2:0.5 0:-1e1 # note\r\n\n-1\tqid:7\t1:0\n")
        .unwrap();
    assert_eq!(own_values(&data.table), cells(&[NAN, NAN, NAN, -10.0, NAN, 0.5, NAN, 0.0, NAN]));
    assert_eq!(data.label.unwrap().to_f32(), [0.0, 1.0, -1.0]);
    assert_eq!(data.queries.unwrap(), [3, 3, 7]);
    assert_refused(parse("1 qid:1 0:1\n0 0:2\n"), "line 1 has a query id and line 2 has none");
    assert_refused(parse("1 qid:1 qid:2\n0 0:2\n"), "line 1: expected one query id");
    let long =
        parse(format!("1 12345678:-1.5e-03 0:{}\r0 7:.25 # and then some room", "0".repeat(40)));
    let Data { table, places, .. } = long.unwrap();
    assert_eq!((table.columns(), &*places.of(1)), (12_345_679, "line 2"));
    assert_eq!(parse("1:0.5 0:1\n0:2 0:3\n").unwrap().weights.unwrap(), [0.5, 2.0]);
    assert_refused(parse("1 0:1\n0 1:x\n"), "line 2: expected `index:value`, but found `1:x`");
    assert_refused(parse("1 0:1 2000000000:1\n"), "an index from 0");
    assert_refused(parse("1,2 0:1\n"), "a numeric label");
    assert_refused(parse("1 0:1\n0:1 1:1\n"), "must start with its label");
}

#[test]
fn gzip_in_several_members() {
    let member = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let bytes = [member("a,b\n1,2\n"), member("3,4\n")].concat();
    assert_eq!(own_values(&parse(&bytes[..]).unwrap().table), cells(&[1.0, 2.0, 3.0, 4.0]));
    assert_refused(parse(&bytes[..bytes.len() - 3]), "damaged");
}

#[test]
fn errors_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("table.csv");
    assert_refused(files::read(&path, &Request::default(), cpu()), "table.csv");
    std::fs::write(&path, "a,b\n1,2\n3,4\n5\n").unwrap();
    assert_refused(files::read(&path, &Request::default(), cpu()), "table.csv: line 4");
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn any_text_gives_a_whole_table_or_an_error(
        pieces in prop::collection::vec(prop::sample::select(&[",", ",", ";", "\n", "\n", "\r", "\"", " ", "1", "0", ".", ":", "-", "y", "é", "NA", "\u{feff}", "2024-01-02"][..]), 0..24),
        label: bool,
    ) {
        let request = Request { label: label.then_some("y"), keep_empty_rows: !label, ..Request::default() };
        let (outcome, _) = tensorwood_base::warning::capture(|| files::parse(pieces.concat().into(), &request, cpu()));
        if let Some(Data { table, label, .. }) = outcome.ok().filter(|data| data.table.columns() < 1000) {
            prop_assert_eq!(own_values(&table).len(), table.rows() * table.columns());
            prop_assert!(label.is_none_or(|label| label.rows() == table.rows()));
        }
    }
}

/// What the file of these `bytes` gives in pieces, after checking that it is what it gives whole.
fn read_in_pieces(bytes: &[u8], request: &Request) -> Result<Data<Chunks>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data");
    std::fs::write(&path, bytes).unwrap();
    let pieces = files::read_chunks(&path, request, cpu(), Chunks::new(Some(folder.path()), NAN)?)?;
    let whole = files::read(&path, request, cpu())?;
    assert_eq!(pieces.table.schema(), Schema::of(&whole.table, NAN)?);
    assert_eq!(own_values(&pieces.table.to_table()?), own_values(&whole.table));
    let codes = |label: &Option<Column>| label.as_ref().map(Column::to_f32);
    assert_eq!(codes(&pieces.label), codes(&whole.label));
    Ok(pieces)
}

#[test]
fn pieces_hold_what_the_whole_file_does() {
    let request = Request { label: Some("y"), ..Request::default() };
    read_in_pieces(&parquet(Compression::SNAPPY), &request).unwrap();

    // The notes take it past one piece, whose end falls within one of them. Later rows have a new
    // label, codes that look like numbers, and the first text of a column.
    let note = format!("\"{}\"", format!("{}\r\n", "n".repeat(998)).repeat(100));
    let mut text = String::from("\u{feff}x,code,late,note,y\r\n");
    for row in 0..180 {
        let (code, late, label) = if row < 140 { ("a7", "", "no") } else { ("10", "", "maybe") };
        let late = if row > 175 { "now" } else { late };
        text += &format!("{row}.5,{code},{late},{note},{label}\r\n");
    }
    let ignore = ["note".to_owned()];
    let request = Request { ignore: &ignore, ..request };
    assert!(read_in_pieces(text.as_bytes(), &request).unwrap().table.sizes().len() > 1);
    text += "1,2\r\n";
    assert_refused(read_in_pieces(text.as_bytes(), &request), "line 18182 has 2 cells");
}

#[test]
fn libsvm_comes_in_pieces() {
    let comment = "n".repeat(100_000);
    let text =
        String::from_iter((0..180).map(|row| format!("{} {row}:{row}.5 # {comment}\n", row % 3)));
    assert!(read_in_pieces(text.as_bytes(), &Request::default()).unwrap().table.sizes().len() > 1);
    assert_refused(read_in_pieces((text + "1 a").as_bytes(), &Request::default()), "line 181");
}

#[test]
fn an_endless_line_is_refused() {
    let text = format!("{}1 0:1{}", "1 0:1\n".repeat(30), " ".repeat(1 << 26));
    assert_refused(parse(text), "line 31 is longer than 64 MB");
    assert_refused(parse(",".repeat(1 << 20)), "line 1 has more than 1048576 cells");
}

#[test]
fn a_folder_is_refused_where_its_rows_in_one_file_would_be() {
    let read = |files: &[(&str, &str)]| {
        let folder = tempfile::tempdir().unwrap();
        files
            .iter()
            .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        files::read(folder.path(), &Request::default(), cpu())
    };
    let (dates, numbers, word) = ("k,x\n2020-01-01,1\n", "k,x\n2,1\n3,1\n", "k,x\nlow,1\n");
    assert_refused(read(&[("0.csv", dates), ("1.csv", numbers)]), "dates in some rows");
    assert_refused(
        read(&[("0.csv", numbers), ("1.csv", word)]),
        "1.csv: line 2, column `k`: `low`",
    );
    assert_refused(read(&[("0.csv", word), ("1.csv", numbers)]), "mostly numbers");
    assert_refused(read(&[("0.csv", numbers), ("0.csv~", numbers)]), "count twice");
    assert_refused(read(&[("0.csv", numbers), ("0.csv.bak", numbers)]), "count twice");
    assert_eq!(read(&[("0.csv", numbers), ("1.csv.1", numbers)]).unwrap().table.rows(), 4);
}

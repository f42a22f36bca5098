//! The command, as a user runs it.

use std::fmt::Write;
use std::fs;
use std::process::{Command, Stdio};

use tempfile::TempDir;
use tensorwood::boost::{Learner, PredictOptions};
use tensorwood::table::Table;

const PENGUINS: &str = include_str!("../../../examples/penguins.csv");

struct Folder(TempDir);

struct Printed {
    out: String,
    err: String,
}

impl Folder {
    fn with(data: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("data.csv", data);
        folder
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn model(&self) -> Learner {
        Learner::load(self.0.path().join("m.json")).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tensorwood"));
        command.args(line.split(' ')).current_dir(&self.0);
        command
    }

    #[track_caller]
    fn exits(&self, status: i32, line: &str) -> Printed {
        let output = self.command(line).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{line}: {err}");
        Printed { out, err }
    }

    #[track_caller]
    fn run(&self, line: &str) -> Printed {
        self.exits(0, line)
    }

    #[track_caller]
    fn refuses(&self, line: &str, cause: &str) {
        let err = self.exits(1, line).err;
        assert!(err.contains(cause), "`{cause}` is not in: {err}");
    }
}

/// A table of `x` from 0 to 99 and the `y` of each.
fn labelled<Y: std::fmt::Display>(y: impl Fn(usize) -> Y) -> String {
    (0..100).fold("x,y\n".into(), |text, x| format!("{text}{x},{}\n", y(x)))
}

fn cells(csv: &str, column: usize) -> Vec<&str> {
    csv.lines().skip(1).map(|line| line.split(',').nth(column).unwrap()).collect()
}

fn score(printed: &str, name: &str) -> f64 {
    printed.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse().unwrap()
}

#[test]
fn penguins_from_file_to_score() {
    let folder = Folder::with(PENGUINS);
    let trained = folder.run("train data.csv --label species -o m.json");
    assert!(trained.err.contains("multi:softprob for 3 classes"), "{}", trained.err);
    assert!(score(&trained.out, "held-out merror: ") < 0.1);
    assert_eq!(folder.model().best_round(), Some(folder.model().rounds() - 1));

    let predicted = folder.run("predict m.json data.csv").out;
    assert!(
        predicted.starts_with(
            "prediction,probability_Adelie,probability_Chinstrap,probability_Gentoo\n"
        )
    );
    let (mut mistakes, mut loss) = (0.0, 0.0);
    for (line, species) in predicted.lines().skip(1).zip(cells(PENGUINS, 0)) {
        let row: Vec<_> = line.split(',').collect();
        let class = ["Adelie", "Chinstrap", "Gentoo"].binary_search(&species).unwrap();
        mistakes += f64::from(row[0] != species);
        loss -= row[1 + class].parse::<f64>().unwrap().ln();
    }
    let scores = folder.run("evaluate m.json data.csv").out;
    assert!((score(&scores, "merror,") - mistakes / 344.0).abs() < 1e-9);
    assert!((score(&scores, "mlogloss,") - loss / 344.0).abs() < 1e-5);
    assert!(
        folder
            .run("evaluate m.json data.csv eval_metric=auc")
            .out
            .starts_with("metric,value\nauc,")
    );

    let reversed = PENGUINS
        .lines()
        .map(|line| Vec::from_iter(line.rsplit(',').take(7)).join(";") + ";extra\n");
    folder.write("other.csv", &String::from_iter(reversed));
    assert_eq!(folder.run("predict m.json other.csv -o out.csv").out, "");
    assert_eq!(folder.read("out.csv"), predicted);
}

#[test]
fn the_seed_and_not_the_threads_decides_the_model() {
    let folder = Folder::with(PENGUINS);
    let train = |options: &str| {
        folder.run(&format!("train data.csv -l body_mass_g -o m.json --rounds 3 {options}"));
        folder.read("m.json")
    };
    folder.refuses(
        "train data.csv -l body_mass_g -o m.json",
        "line 5, column `body_mass_g`: the label is missing",
    );
    folder.write(
        "data.csv",
        &String::from_iter(PENGUINS.split_inclusive('\n').filter(|line| !line.contains("NA,NA"))),
    );
    assert_eq!(train("nthread=1"), train("nthread=3"));
    assert_ne!(train("seed=1"), train("seed=2"));
}

#[test]
fn the_label_picks_the_objective() {
    let check = |data: String, options: &str, objective: &str, last: &str| {
        let folder = Folder::with(&data);
        let err = folder.run(&format!("train data.csv -l y -o m.json{options}")).err;
        assert!(err.contains(&format!("Objective: {objective}")), "{err}");
        let predicted = folder.run("predict m.json data.csv").out;
        assert!(cells(&predicted, 0)[99].starts_with(last), "{predicted}");
        folder.run("evaluate m.json data.csv");
    };
    check(labelled(|x| x > 50), "", "binary:logistic", "true");
    check(labelled(|x| if x > 50 { -1 } else { 1 }), "", "binary:logistic", "-1");
    check(labelled(|x| if x > 50 { 2.5 } else { 10.0 }), "", "binary:logistic", "2.5");
    check(labelled(|x| x / 34 * 10), "", "multi:softprob", "20");
    check(labelled(|x| x / 34 * 10), " objective=multi:softmax", "multi:softmax", "20");
    check(labelled(|x| x / 34), " num_class=4", "multi:softmax", "2");
    check(
        labelled(|x| x / 34 * 15),
        " objective=reg:squarederror --rounds 8",
        "reg:squarederror",
        "2",
    );
    check(labelled(|x| x as f64 / 100.0), "", "reg:squarederror", "0.9");
    check(
        labelled(|x| if x > 50 { "007" } else { "7" }),
        " --categorical y",
        "binary:logistic",
        "007",
    );
    check(labelled(|x| if x > 50 { "=1+1" } else { "a" }), "", "binary:logistic", "'=1+1");
}

#[test]
fn unusable_labels_are_refused() {
    let refuses = |data: String, options: &str, cause| {
        Folder::with(&data).refuses(&format!("train data.csv -o m.json{options}"), cause)
    };
    let named = || labelled(|x| ["a", "b", "c"][x % 3]);
    refuses(named(), "", "--label (columns read: x, y)");
    refuses(named(), " -l y objective=binary:logistic", "takes two classes");
    refuses(named(), " -l y objective=reg:squarederror", "labels that are numbers");
    refuses(named(), " -l y num_class=2", "has 3 classes");
    refuses(named(), " -l y --ignore x", "no column to learn from");
    refuses(labelled(|_| 1), " -l y", "same label");
    refuses(labelled(|x| format!("id{x}")), " -l y", "100 different values");
    refuses(labelled(|x| x), " -l y objective=binary:logistic", "row 2 has 2");
    refuses("x,y\n".into(), " -l y", "no rows");
}

#[test]
fn options_reach_the_model() {
    let mut data = String::from("id,zip,x,w,y\n");
    for row in 0..60 {
        let x = ["-999", "unknown", "1"][row % 3];
        writeln!(data, "{row},{},{x},{},{}", 100 + row % 4, row % 2, row % 2 * 7).unwrap();
    }
    let folder = Folder::with(&data);
    let options = "--ignore id --categorical zip --weights w --missing -999 --missing unknown";
    folder.run(&format!(
        "train data.csv -l y -o m.json {options} --holdout 0 --rounds 4 objective=reg:squarederror"
    ));
    let learner = folder.model();
    let schema = &learner.model().unwrap().schema;
    assert_eq!((learner.rounds(), schema.missing), (4, -999.0));
    assert_eq!(schema.names.as_deref().unwrap(), ["zip", "x"]);
    assert!(schema.kind(0).is_categorical());
    // Only rows labelled 7 have any weight.
    assert_eq!(cells(&folder.run("predict m.json data.csv --missing unknown").out, 0), ["7.0"; 60]);
    assert_eq!(
        score(&folder.run("evaluate m.json data.csv --missing unknown --weights w").out, "rmse,"),
        0.0
    );
}

#[test]
fn an_evaluation_file_decides_when_to_stop() {
    let folder = Folder::with(&labelled(|x| x));
    folder.write("opposite.csv", &labelled(|x| 99 - x));
    let trained = folder.run("train data.csv -l y -o m.json --eval opposite.csv");
    assert_eq!(folder.model().rounds(), 1);
    let again = score(&folder.run("evaluate m.json opposite.csv").out, "rmse,");
    assert!((score(&trained.out, "held-out rmse: ") - again).abs() < 1e-2);
    folder.run("train data.csv -l y -o m.json --eval opposite.csv --patience 0 --rounds 9");
    assert_eq!(folder.model().rounds(), 9);
}

#[test]
fn prediction_stops_at_the_best_round() {
    let folder = Folder::with(&labelled(|x| x));
    folder.run("train data.csv -l y -o m.json --holdout 0 --rounds 5");
    let mut learner = folder.model();
    learner.attributes_mut().insert("best_iteration".into(), "1".into());
    learner.save(folder.0.path().join("m.json")).unwrap();
    let options = PredictOptions { rounds: Some(0..2), ..PredictOptions::default() };
    let expected = learner.predict_table(&Table::from_rows(&[0], 1).unwrap(), &options).unwrap();
    assert_eq!(
        cells(&folder.run("predict m.json data.csv").out, 0)[0].parse(),
        Ok(expected.values[0])
    );
}

#[test]
fn libsvm_needs_no_label() {
    let folder = Folder::with(&String::from_iter(
        (0..60).map(|row| format!("{} {}:1\n", row % 2 * 2 - 1, row % 2 + 3)),
    ));
    folder.run("train data.csv -o m.json");
    folder.write("narrow.svm", "0 3:1\n");
    assert_eq!(cells(&folder.run("predict m.json narrow.svm").out, 0), ["-1"]);
    assert_eq!(score(&folder.run("evaluate m.json data.csv").out, "error,"), 0.0);
    folder.write("wide.svm", "0 3:1 90:1\n0 4:1\n");
    let wide = folder.run("predict m.json wide.svm");
    assert_eq!(cells(&wide.out, 0), ["-1", "1"]);
    assert!(wide.err.contains("are ignored"));
}

#[test]
fn labels_that_float32_merges_are_reported() {
    let rows = String::from_iter((0..60).map(|row| format!("{row},{}\n", 1_700_000_000 + row)));
    let folder = Folder::with(&format!("x,y\n{rows}"));
    assert!(folder.run("train data.csv -l y -o m.json").err.contains("column `label`"));
}

#[test]
fn a_blank_line_in_a_lone_column_is_reported() {
    let folder = Folder::with("x,y\n1,1.5\n2,2.5\n3,4.5\n");
    folder.run("train data.csv -l y -o m.json");
    for end in ["\n", "\r\n"] {
        folder.write("gap.csv", &"x\n1\n\n3\n".replace('\n', end));
        assert!(folder.run("predict m.json gap.csv").err.contains("line 3 is blank"));
        folder.write("whole.csv", &"x\n1\n3\n\n".replace('\n', end));
        assert_eq!(folder.run("predict m.json whole.csv").err, "");
    }
}

#[test]
fn unseen_categories_are_reported() {
    let folder = Folder::with(PENGUINS);
    folder.run("train data.csv -l species -o m.json --rounds 2");
    folder.write(
        "new.csv",
        &PENGUINS.replacen("Torgersen", "Anvers", 2).replacen("Adelie", "Emperor", 1),
    );
    assert!(folder.run("predict m.json new.csv").err.contains("2 of 344 rows"));
    folder.refuses(
        "predict m.json new.csv unseen_category=error",
        "new.csv: line 2, column `island`: training never saw the category `Anvers`",
    );
    folder.refuses("evaluate m.json new.csv", "line 2 has the label `Emperor`");
}

#[test]
fn a_spreadsheets_days_in_place_of_dates_are_reported() {
    let table = |day: fn(usize) -> String| {
        (1..29).fold("day,y\n".to_owned(), |text, x| format!("{text}{},{x}.5\n", day(x)))
    };
    let folder = Folder::with(&table(|x| format!("2024-01-{x:02}")));
    folder.write("days.csv", &table(|x| (45_291 + x).to_string()));
    for [seen, other] in [["data.csv", "days.csv"], ["days.csv", "data.csv"]] {
        folder.run(&format!("train {seen} -l y -o m.json --rounds 2"));
        assert_eq!(folder.run(&format!("predict m.json {seen}")).err, "");
        let err = folder.run(&format!("evaluate m.json {other}")).err;
        assert!(err.contains("line 2, column `day`") && err.contains("counts of days"), "{err}");
    }
}

#[test]
fn inputs_are_never_overwritten() {
    let folder = Folder::with(PENGUINS);
    folder.run("train data.csv -l species -o m.json --rounds 1");
    fs::hard_link(folder.0.path().join("data.csv"), folder.0.path().join("link.csv")).unwrap();
    folder.refuses("train data.csv -l species -o ./data.csv", "would overwrite");
    folder.refuses("predict m.json data.csv -o link.csv", "would overwrite");
    folder.refuses("evaluate m.json data.csv -o m.json", "would overwrite");
    folder.refuses("train data.csv -l species -o absent/m.json", "no folder");
    assert_eq!(folder.read("data.csv"), PENGUINS);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let folder = Folder::with(PENGUINS);
    folder.run("train data.csv -l species -o m.json --rounds 1");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = folder
        .command("predict m.json data.csv")
        .stdout(writer)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn a_dash_is_standard_input_or_output() {
    // The first word of `z` comes too late to be foreseen, and a pipe cannot be read twice.
    let line = |x: usize| format!("{x},{},{}\n", if x < 250 { "" } else { "word" }, x % 7);
    let data = (0..300).map(line).fold("x,z,y\n".to_owned(), |text, line| text + &line);
    let folder = Folder::with(&data);
    let piped = |line: &str| {
        let mut command = folder.command(line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        std::io::Write::write_all(&mut child.stdin.take().unwrap(), data.as_bytes()).unwrap();
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
    };
    folder.run("train data.csv -l y -o m.json --rounds 2");
    piped("train - -l y -o piped.json --rounds 2");
    assert_eq!(folder.read("piped.json"), folder.read("m.json"));
    assert_eq!(piped("predict m.json - -o -"), folder.run("predict m.json data.csv").out);
    assert!(folder.exits(2, "train data.csv -l y -o -").err.contains("a file's name"));
}

#[test]
fn a_late_fault_leaves_the_old_output() {
    let folder = Folder::with(&labelled(|x| x));
    folder.run("train data.csv -l y -o m.json --rounds 1");
    fs::create_dir(folder.0.path().join("parts")).unwrap();
    folder.write("parts/0.csv", "x\n1\n");
    folder.write("parts/1.csv", "x\n2\nthree\n");
    folder.write("out.csv", "old");
    folder.refuses("predict m.json parts -o out.csv", "1.csv: line 3, column `x`");
    assert_eq!(folder.read("out.csv"), "old");
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 4);
}

#[test]
#[cfg(target_os = "linux")]
fn an_output_that_cannot_be_written_is_named() {
    let folder = Folder::with(PENGUINS);
    let early = folder.exits(1, "train data.csv -l species -o /proc/m.json").err;
    assert!(early.starts_with("error: cannot write /proc/m.json"), "{early}");
    folder.run("train data.csv -l species -o m.json --rounds 1");
    folder
        .refuses("predict m.json data.csv -o /dev/full", "error: cannot write /dev/full: No space");
}

#[test]
fn a_wrong_command_line_is_explained() {
    let folder = Folder::with(PENGUINS);
    assert!(folder.run("--help").out.contains("evaluate"));
    assert!(folder.exits(2, "train data.csv species -o m.json").err.contains("like max_depth=4"));
    assert!(
        folder.exits(2, "train data.csv -l species -o m.json --holdout 1").err.contains("below 1")
    );
    folder.refuses("train data.csv -l specis -o m.json", "did you mean `species`");
    folder.refuses("train data.csv -l y -o m.json", "its header has `species`, `island`");
    folder.refuses("train data.csv -l species -o m.json n_estimators=5", "use --rounds");
    folder.refuses("predict data.csv m.json", "name the model first");
    assert!(folder.exits(2, "train data.csv -o m.json --max_depth 3").err.contains("no dashes"));
    assert!(folder.exits(2, "train data.csv data.csv -o m.json").err.contains("their folder"));
}

#[test]
fn explanations_name_their_columns_and_add_up_to_the_prediction() {
    let numbers =
        |line: &str| line.split(',').map(|cell| cell.parse().unwrap()).collect::<Vec<f32>>();
    let folder = Folder::with(&labelled(|x| (x as f32).sqrt()).replacen('x', "=x", 1));
    folder.run("train data.csv --label y -o m.json");
    let explained = folder.run("explain m.json data.csv").out;
    assert_eq!((explained.lines().next(), explained.lines().count()), (Some("'=x,(bias)"), 101));
    let predicted = folder.run("predict m.json data.csv").out;
    for (shap, prediction) in explained.lines().zip(predicted.lines()).skip(1) {
        assert!((numbers(shap).iter().sum::<f32>() - numbers(prediction)[0]).abs() < 1e-4);
    }

    folder.write("data.csv", &labelled(|x| ["no", "yes"][x / 50]));
    folder.run("train data.csv --label y -o m.json");
    let Printed { out, err } = folder.run("explain m.json data.csv");
    assert!(err.contains("log-odds of \"yes\""), "{err}");
    assert!(numbers(out.lines().last().unwrap())[0] > 0.0);

    folder.write("data.csv", &labelled(|x| ["a", "b", "c"][x / 34]));
    folder.run("train data.csv --label y -o m.json");
    folder.run("explain m.json data.csv -o shap.csv");
    assert!(folder.read("shap.csv").starts_with("a:x,a:(bias),b:x,b:(bias),c:x,c:(bias)\n"));
}

/// Forty queries, whose rows are scattered through the file. Relevance rises with `x`.
fn searches(weight: impl Fn(usize) -> usize) -> String {
    let line = |row: usize| {
        let (query, x) = (row % 40, (row / 40 * 3 + row % 40) % 8);
        format!("q{query},{x},{},{}\n", x / 2, weight(row))
    };
    (0..320).map(line).fold("search,x,y,w\n".into(), |text, line| text + &line)
}

#[test]
fn a_query_column_ranks_and_holds_out_whole_queries() {
    let folder = Folder::with(&searches(|row| 1 + row % 2));
    let trained = folder.run("train data.csv -l y --query search --weights w -o m.json");
    assert!(trained.err.contains("rank:ndcg") && trained.err.contains("Holding out 64 rows"));
    assert_eq!(score(&trained.out, "held-out ndcg@32: "), 1.0);
    assert_eq!(folder.model().model().unwrap().schema.names.as_deref().unwrap(), ["x"]);
    assert_eq!(cells(&folder.run("evaluate m.json data.csv --query search").out, 1), ["1.0"]);
    let predicted = folder.run("predict m.json data.csv").out;
    let scores: Vec<f32> = cells(&predicted, 0).iter().map(|cell| cell.parse().unwrap()).collect();
    assert!(scores.len() == 320 && scores[0] < scores[7]);

    folder.refuses("evaluate m.json data.csv", "--query");
    folder.refuses("train data.csv -l y -o m.json objective=rank:pairwise", "--query");
    folder.write("data.csv", &searches(|row| 1 + row / 40));
    folder.refuses("train data.csv -l y --query search --weights w -o m.json", "rows 0 and 40");
}

#[test]
fn a_libsvm_file_brings_its_own_queries() {
    let line = |row: usize| format!("{} qid:{} 0:{}\n", row % 4, 50 - row / 4, row % 4);
    let folder = Folder::with(&(0..200).map(line).collect::<String>());
    let trained = folder.run("train data.csv -o m.json");
    assert_eq!(score(&trained.out, "held-out ndcg@32: "), 1.0);
}

#[test]
fn an_empty_upper_bound_is_an_event_that_was_never_seen() {
    // The second half was watched until time 10, and nothing happened.
    let line = |x: usize| if x < 50 { format!("{x},2,2\n") } else { format!("{x},10,\n") };
    let folder = Folder::with(&(0..100).map(line).fold("x,from,to\n".to_owned(), |a, b| a + &b));
    assert!(folder.run("train data.csv -l from --upper to -o m.json").out.contains("aft-nloglik"));
    let predicted = folder.run("predict m.json data.csv").out;
    let times: Vec<f32> = cells(&predicted, 0).iter().map(|cell| cell.parse().unwrap()).collect();
    assert!((times[0] - 2.0).abs() < 0.1 && times[99] > 20.0, "{times:?}");

    let loss = |upper: &str| -> f64 {
        let printed = folder.run(&format!("evaluate m.json data.csv --upper {upper}")).out;
        cells(&printed, 1)[0].parse().unwrap()
    };
    assert!(loss("to") < loss("from"));
    folder.refuses("evaluate m.json data.csv", "--upper");
}

#[test]
fn columns_are_named_for_what_the_objective_predicts() {
    let folder = Folder::with(&labelled(|x| x));
    for (params, header) in [
        ("objective=reg:quantileerror quantile_alpha=[0.1,0.9]", "quantile_0.1,quantile_0.9"),
        ("objective=reg:expectileerror expectile_alpha=[0.2,0.5]", "expectile_0.2,expectile_0.5"),
        ("objective=survival:cox", "prediction"),
    ] {
        folder.run(&format!("train data.csv -l y -o m.json --rounds 3 {params}"));
        assert_eq!(folder.run("predict m.json data.csv").out.lines().next(), Some(header));
    }
    folder.write("data.csv", &labelled(|x| if x < 50 { "low" } else { "high" }));
    folder.run("train data.csv -l y -o m.json --holdout 0 --rounds 9 objective=binary:hinge");
    let predicted = folder.run("predict m.json data.csv").out;
    assert_eq!(predicted, format!("prediction\n{}{}", "low\n".repeat(50), "high\n".repeat(50)));
}

#[test]
fn every_method_trains_predicts_and_explains() {
    let folder = Folder::with(&labelled(|x| x as f32 / 8.0));
    for params in ["booster=gblinear", "tree_method=exact", "tree_method=approx", "rate_drop=0.1"] {
        let trained = folder.run(&format!("train data.csv -l y -o m.json --rounds 60 {params}"));
        assert!(score(&trained.out, "held-out rmse: ") < 0.5, "{params}: {}", trained.out);
        let sums = |command: &str, header: &str| -> Vec<f32> {
            let printed = folder.run(&format!("{command} m.json data.csv")).out;
            assert_eq!(printed.lines().next(), Some(header));
            let sum = |line: &str| line.split(',').map(|cell| cell.parse::<f32>().unwrap()).sum();
            printed.lines().skip(1).map(sum).collect()
        };
        let predicted = sums("predict", "prediction");
        for (command, header) in [
            ("explain", "x,(bias)"),
            ("explain --approximate", "x,(bias)"),
            ("explain --interactions", "x*x,x*(bias),(bias)*x,(bias)*(bias)"),
        ] {
            let gaps =
                std::iter::zip(sums(command, header), &predicted).map(|(a, b)| (a - b).abs());
            assert!(gaps.fold(0.0, f32::max) < 1e-4, "{params}: {command}");
        }
    }
}

#[test]
fn dump_prints_trees_in_each_format() {
    let folder = Folder::with(&labelled(|x| if x < 50 { 0.0 } else { 4.0 }));
    let params = "objective=reg:squarederror lambda=0 eta=0.5";
    folder.run(&format!("train data.csv -l y -o m.json --holdout 0 --rounds 2 {params}"));
    let first = folder.run("dump m.json").out;
    assert!(first.starts_with("booster[0]:\n0:[x<50] yes=1,no=2,missing="), "{first}");
    assert!(first.contains("\t1:leaf=-1\n\t2:leaf=1\nbooster[1]:\n"), "{first}");

    folder.write("map.txt", "0 age in years int\n");
    let second = folder.run("dump m.json --tree 1 --stats --feature-map map.txt").out;
    assert!(second.starts_with("booster[1]:\n0:[age in years<50]"), "{second}");
    assert!(
        second.ends_with("gain=100,cover=100\n\t1:leaf=-0.5,cover=50\n\t2:leaf=0.5,cover=50\n")
    );
    assert_eq!(folder.run("dump m.json --format dot").out.matches("digraph {").count(), 2);
    folder.run("dump m.json --format json -o trees.json");
    assert!(folder.read("trees.json").starts_with("[\n  { \"nodeid\": 0, \"depth\": 0"));

    folder.refuses("dump m.json --tree 2", "the model has 2");
    folder.refuses("dump m.json -o m.json", "would overwrite");
    folder.write("map.txt", "1 age q\n");
    folder.refuses("dump m.json --feature-map map.txt", "map.txt: line 1");
    assert!(folder.exits(2, "dump m.json --format xml").err.contains("text, json or dot"));
}

#[test]
fn a_folder_on_disk_gives_the_model_of_one_file_in_memory() {
    let folder = Folder::with(PENGUINS);
    let (header, rows) = PENGUINS.split_once('\n').unwrap();
    fs::create_dir_all(folder.0.path().join("parts/more")).unwrap();
    // No part has every species or island.
    for (part, name) in Vec::from_iter(rows.lines()).chunks(120).zip(["a.csv", "b", "more/a.csv"]) {
        folder.write(&format!("parts/{name}"), &format!("{header}\n{}", part.join("\n")));
    }
    folder.write("parts/_SUCCESS", "done");
    folder.write("parts/empty.csv", "");
    for options in ["--label species", "--label year --query island --holdout 0 ndcg_exp_gain=0"] {
        let train = |data: &str| {
            let out = folder
                .run(&format!("train {data} {options} -o m.json --rounds 3 subsample=0.7"))
                .out;
            (out, folder.read("m.json"))
        };
        let expected = train("data.csv");
        assert!(train("parts") == expected && train("parts --cache .") == expected);
    }
    assert_eq!(folder.run("predict m.json parts").out, folder.run("predict m.json data.csv").out);
    folder.refuses("train parts --label species -o parts/b", "would overwrite the input");
    folder.refuses("train parts --label species -o m.json --cache nowhere", "cannot keep pages in");
    folder.write("parts/c.csv", "species,other\nAdelie,1\n");
    folder.refuses(
        "train parts --label species -o m.json",
        "parts/c.csv: the data has no column `bill_depth_mm`",
    );
}

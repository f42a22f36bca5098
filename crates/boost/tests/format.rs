//! Model files.

use std::sync::Arc;

use fastrand::Rng;
use tensorwood_boost::{Classes, Condition, Format, Model, Node, Objective, Params, Split, Tree};
use tensorwood_table::{Categories, Kind, Schema, Zeros};

const FORMATS: [Format; 2] = [Format::Json, Format::Ubjson];
const AWKWARD: [&str; 5] =
    ["a \"quote\"", "line\nbreak\t\r", "\u{1}\u{8}\u{c}\0", "é 木 🌲", "c:\\u0041\\"];

fn leaf(value: f32) -> Node {
    Node { split: None, value, cover: 2.0 }
}

fn branch(feature: u32, condition: Condition, left: u32) -> Node {
    let split = Split {
        feature,
        condition,
        default_left: feature == 0,
        children: [left, left + 1],
        gain: 0.5,
    };
    Node { split: Some(split), value: 0.25, cover: 4.0 }
}

/// One tree over two unnamed columns, with nothing that XGBoost has no field for.
fn plain() -> Model {
    let nodes = vec![branch(1, Condition::Below(0.5), 1), leaf(-1.0), leaf(3.0)];
    let empty = Model::new(Schema::numbers(2), Params::default(), vec![0.5]);
    Model { trees: vec![Tree::new(0, nodes)], round_ends: vec![1], ..empty }
}

/// A model that uses every field.
fn full() -> Model {
    let named = |categories| Kind::Named(Arc::new(categories));
    let schema = Schema {
        columns: 5,
        names: Some(AWKWARD.map(String::from).into()),
        kinds: vec![
            Kind::Number,
            named(Categories::from_strings(AWKWARD)),
            named(Categories::from_integers(vec![7, i64::MIN, i64::MAX])),
            Kind::Codes { count: Some(9) },
            Kind::Number,
        ],
        missing: -999.0,
        zeros: Zeros::ZeroIsAbsent,
    };
    let first = vec![
        branch(0, Condition::Below(f32::NEG_INFINITY), 1),
        branch(1, Condition::Among([0, 3].into()), 3),
        branch(4, Condition::Below(f32::INFINITY), 5),
        leaf(1e-45),
        leaf(-0.1),
        leaf(f32::MAX),
        leaf(1.0),
    ];
    let pruned = vec![leaf(0.5), leaf(0.0), leaf(0.0)];
    let params = Params {
        objective: Objective::Softprob,
        num_class: 2,
        eta: Some(0.01),
        max_depth: 3,
        ..Params::default()
    };
    Model {
        trees: vec![Tree::new(0, first), Tree::new(1, pruned)],
        round_ends: vec![2],
        attributes: [("best_iteration".into(), "0".into()), (AWKWARD[1].into(), AWKWARD[4].into())]
            .into(),
        label: Some(AWKWARD[0].into()),
        classes: Some(Classes::Text(vec![AWKWARD[2].into(), AWKWARD[4].into()])),
        feature_types: ["int", "c", "c", "c", "q"].map(String::from).into(),
        ..Model::new(schema, params, vec![0.25, -0.25])
    }
}

fn json(model: &Model) -> String {
    String::from_utf8(model.to_bytes(Format::Json).unwrap()).unwrap()
}

/// The model read from JSON in which each first text is replaced by the second.
fn edited(model: &Model, edits: &[(&str, &str)]) -> tensorwood_base::Result<Model> {
    let edit = |text: String, (old, new): &(&str, &str)| {
        assert!(text.contains(old), "{old} is not in {text}");
        text.replace(old, new)
    };
    Model::from_bytes(edits.iter().fold(json(model), edit).as_bytes())
}

fn assert_round_trips(model: &Model) {
    for format in FORMATS {
        assert_eq!(&Model::from_bytes(&model.to_bytes(format).unwrap()).unwrap(), model);
    }
}

#[test]
fn every_field_round_trips() {
    assert_round_trips(&plain());
    assert_round_trips(&Model::new(Schema::numbers(0), Params::default(), vec![1.0, 2.0]));
    for classes in [
        Classes::Bool(vec![false, true]),
        Classes::Integer(vec![i64::MIN, 3]),
        Classes::Float(vec![0.1, 1e300]),
    ] {
        assert_round_trips(&Model { classes: Some(classes), ..full() });
    }
}

#[test]
fn random_trees_round_trip() {
    let mut random = Rng::with_seed(1);
    let float = |random: &mut Rng| {
        f32::from_bits(random.u32(..0x7f80_0000)) * [1.0, -1.0][random.usize(..2)]
    };
    let mut model = Model {
        trees: Vec::new(),
        round_ends: (1..=50).map(|round| 2 * round).collect(),
        ..full()
    };
    for id in 0..100 {
        let mut nodes = vec![leaf(0.0)];
        for _ in 0..random.usize(..40) {
            let at = random.usize(..nodes.len());
            if nodes[at].split.is_none() {
                let codes = (0..70).filter(|_| random.bool()).chain([(1 << 24) - 1]).collect();
                let condition = if random.bool() {
                    Condition::Among(codes)
                } else {
                    Condition::Below(float(&mut random))
                };
                nodes[at] = branch(random.u32(..5), condition, nodes.len() as u32);
                nodes.extend([leaf(float(&mut random)), leaf(float(&mut random))]);
            }
        }
        model.trees.push(Tree::new(id % 2, nodes));
    }
    assert_round_trips(&model);
}

#[test]
fn files_of_version_1_open_for_ever() {
    assert_eq!(
        Model::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/version-1.json")).unwrap(),
        full()
    );
}

#[test]
fn the_attribute_holds_only_what_belongs_to_the_model() {
    let mut model = plain();
    (model.params.nthread, model.params.verbosity) = (7, 0);
    assert_eq!(json(&model), json(&plain()));
    assert!(!json(&model).contains("tensorwood"));
    model.attributes.insert("tensorwood".into(), "mine".into());
    assert!(model.validate().is_err());
    let newer = edited(&full(), &[(r#"\"version\":1"#, r#"\"version\":3"#)]);
    assert!(newer.unwrap_err().to_string().contains("upgrade"));
}

#[test]
fn further_training_by_xgboost_outranks_the_attribute() {
    let model = edited(
        &full(),
        &[(r#"\"trees\":2"#, r#"\"trees\":0"#), ("multi:softprob", "multi:softmax")],
    )
    .unwrap();
    assert_eq!((model.params.objective, model.params.learning_rate()), (Objective::Softmax, 0.01));
    assert_eq!(
        (model.schema.zeros, model.schema.kind(3)),
        (Zeros::AsGiven, &Kind::Codes { count: None })
    );
}

#[test]
fn the_attribute_survives_the_way_that_xgboost_saves_backslashes() {
    let model = edited(&full(), &[(r"\\u", r"\u")]).unwrap();
    assert_eq!(model.classes, full().classes);
}

#[test]
fn an_early_layout_is_read() {
    let text = r#"{"version": [1, 0, 0], "learner": {
        "attributes": {}, "objective": {"name": "reg:linear"},
        "learner_model_param": {"base_score": "5E-1", "num_class": "0", "num_feature": "2"},
        "gradient_booster": {"name": "dart", "weight_drop": [0.5], "gbtree": {"model": {
            "gbtree_model_param": {"num_trees": "1"}, "tree_info": [0],
            "trees": [{
                "tree_param": {"num_nodes": "3", "size_leaf_vector": "0"}, "leaf_child_counts": [0, 0, 0],
                "left_children": [1, -1, -1], "right_children": [2, -1, -1], "split_indices": [1, 0, 0],
                "split_conditions": [5E-1, -2, 6E0], "default_left": [false, false, false],
                "base_weights": [0.25, NaN, -Infinity], "loss_changes": [0.5, 0, 0], "sum_hessian": [4, 2, 2]
            }]}}}}}"#;
    let mut want = plain();
    want.trees[0].weight = 0.5;
    assert_eq!(Model::from_bytes(format!("\u{feff}{text}\r\n").as_bytes()).unwrap(), want);
}

#[test]
fn other_writers_escapes_are_read() {
    let names = r#""feature_names":["\u00e9\ud83c\udf32\/\b","c:\users"]"#;
    let model = edited(&plain(), &[(r#""feature_names":[]"#, names)]).unwrap();
    assert_eq!(*model.schema.names.unwrap(), ["é🌲/\u{8}", "c:\\users"]);
}

#[test]
fn faults_are_named() {
    for (old, new, message) in [
        (r#""left_children":[1"#, r#""left_children":[0"#, "reached already"),
        (r#""left_children":[1"#, r#""left_children":[2"#, "reached already"),
        (r#""right_children":[2"#, r#""right_children":[3"#, "there are 3 nodes"),
        (r#""right_children":[2"#, r#""right_children":[-1"#, "index -1"),
        (r#""num_feature":"2""#, r#""num_feature":"1""#, "reads column 1"),
        (r#""num_feature":"2""#, r#""num_feature":"4000000000""#, "the limit"),
        (r#""num_class":"0""#, r#""num_class":"4000000000""#, "the limit"),
        (r#""num_target":"1""#, r#""num_target":"1000""#, "only 1 trees"),
        (r#""num_nodes":"3""#, r#""num_nodes":"4000000000""#, "but 3 `split_conditions`"),
        (r#""num_trees":"1""#, r#""num_trees":"2""#, "`num_trees` is 2"),
        (r#""tree_info":[0"#, r#""tree_info":[1"#, "output 1"),
        (r#""iteration_indptr":[0,1"#, r#""iteration_indptr":[0,2"#, "rounds"),
        (r#""feature_names":["#, r#""feature_names":["a""#, "1 column names"),
        (r#""split_type":[0"#, r#""split_type":[1"#, "lacks its categories"),
        ("[0.5,-1.0", "[0.5,NaN", "leaf 1 holds NaN"),
        (r#""size_leaf_vector":"1""#, r#""size_leaf_vector":"3""#, "`base_weights`"),
        (r#""gbtree""#, r#""gblinear""#, "no `weights`"),
        ("reg:squarederror", "survival:box", "there is no objective"),
    ] {
        let refusal = edited(&plain(), &[(old, new)]).unwrap_err().to_string();
        assert!(refusal.contains(message), "{new}: {refusal}");
    }
}

#[test]
fn other_contents_are_refused() {
    let endless = b"\x7f\xff\xff\xff\xff\xff\xff\xff";
    for (start, rest, message) in [
        (&b""[..], &b" "[..], "empty"),
        (b"binf", &[0; 200], "old binary format"),
        (b"{\x14\x2e\x3f", &[0; 200], "old binary format"),
        (b"\x80\x04", b"", "pickle"),
        (b"{\"a\":", b"1}", "no `learner`"),
        (b"{\"a\":", &[b'['; 100_000], "levels deep"),
        (b"{i\x01a", &[b'['; 100_000], "levels deep"),
        (b"{i\x01a[#L", endless, "cut short"),
        (b"{i\x01a[$d#L", endless, "cut short"),
        (b"{i\x01a[$Z#L", endless, "a type"),
    ] {
        let refusal = Model::from_bytes(&[start, rest].concat()).unwrap_err().to_string();
        assert!(refusal.contains(message), "{refusal}");
    }
}

#[test]
fn every_truncation_is_refused() {
    for bytes in FORMATS.map(|format| full().to_bytes(format).unwrap()) {
        assert!((0..bytes.len()).all(|end| Model::from_bytes(&bytes[..end]).is_err()));
    }
}

#[test]
fn a_mutated_file_is_refused_or_safe_to_walk() {
    let mut random = Rng::with_seed(2);
    let mut vectors = full();
    let size = vectors.trees[0].nodes.len() * vectors.outputs;
    (vectors.trees[0].output, vectors.trees[0].vectors) = (0, vec![0.5; size]);
    for original in FORMATS.map(|format| vectors.to_bytes(format).unwrap()) {
        let mut accepted = 0;
        for _ in 0..2500 {
            let mut bytes = original.clone();
            let at = random.usize(..bytes.len());
            bytes[at] =
                [random.u8(..), random.u8(..8), random.u8(b'0'..=b'9'), bytes[random.usize(..=at)]]
                    [random.usize(..4)];
            let Ok(model) = Model::from_bytes(&bytes) else { continue };
            accepted += 1;
            for tree in &model.trees {
                let mut reached = vec![0];
                for visit in 0.. {
                    let Some(&id) = reached.get(visit) else { break };
                    assert!(visit < tree.nodes.len() && tree.output < model.outputs);
                    if let Some(split) = &tree.nodes[id as usize].split {
                        assert!((split.feature as usize) < model.schema.columns);
                        reached.extend(split.children);
                    }
                }
            }
            Model::from_bytes(&model.to_bytes(Format::Ubjson).unwrap()).unwrap();
        }
        assert!((100..2000).contains(&accepted), "{accepted}");
    }
}

#[test]
fn the_name_picks_the_format_and_errors_give_it() {
    let folder = tempfile::tempdir().unwrap();
    for (name, format) in [
        ("a.json", Format::Json),
        ("b.JSON", Format::Json),
        ("c.ubj", Format::Ubjson),
        ("d", Format::Ubjson),
    ] {
        let path = folder.path().join(name);
        full().save(&path).unwrap();
        assert!(Model { outputs: 9, ..full() }.save(&path).is_err());
        assert_eq!(std::fs::read(&path).unwrap(), full().to_bytes(format).unwrap());
        std::fs::write(&path, &full().to_bytes(format).unwrap()[..100]).unwrap();
        assert_eq!(
            Model::load(&path).unwrap_err().to_string(),
            format!("{}: the model is cut short", path.display())
        );
    }
}

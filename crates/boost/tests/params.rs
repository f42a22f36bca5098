//! Parameters as text.

use tensorwood_base::{Result, warning};
use tensorwood_boost::{GrowPolicy, Metric, Objective, Params};

fn parse(settings: &str) -> Result<Params> {
    let mut params = Params::default();
    params.set_all(settings.split(';').map(|setting| setting.split_once('=').unwrap()))?;
    params.validate().map(|()| params)
}

#[test]
fn values_are_read_as_python_prints_them_and_printed_back() {
    let params = parse(
        "max_depth=4.0;reg_lambda=1e-05;n_jobs=-1;random_state=-1;base_score=[0.1, 0.9];grow_policy=lossguide;\
         disable_default_eval_metric=True;eval_metric=['auc', 'error@0.7'];eval_metric=mphe;huber_slope=2",
    );
    let expected = Params {
        max_depth: 4,
        lambda: Some(1e-5),
        seed: u64::MAX,
        base_score: Some(vec![0.1, 0.9]),
        grow_policy: GrowPolicy::Lossguide,
        disable_default_eval_metric: true,
        eval_metric: vec![Metric::Auc, Metric::Error(0.7), Metric::Mphe],
        huber_slope: 2.0,
        ..Params::default()
    };
    assert_eq!(params.unwrap(), expected);
    let mut again = parse("eval_metric=mae").unwrap();
    again.set_all(expected.pairs()).unwrap();
    assert_eq!(again, expected);
}

#[test]
fn order_does_not_matter() {
    for settings in ["eta=0.1;learning_rate=0.2", "learning_rate=0.2;eta=0.1"] {
        assert_eq!(parse(settings).unwrap().learning_rate(), 0.2);
    }
    assert_eq!(parse("num_class=3").unwrap().objective, Objective::Softmax);
    assert_eq!(
        parse("objective=multi:softprob;num_class=3").unwrap().objective,
        Objective::Softprob
    );
}

#[test]
fn bad_values_are_refused_by_name() {
    for settings in [
        "eta=-1",
        "eta=nan",
        "gamma=inf",
        "max_bin=1",
        "max_depth=2.5",
        "max_depth=-1",
        "subsample=0",
        "seed=1e30",
        "colsample_bynode=1.5",
        "grow_policy=best",
        "verbosity=9",
        "objective=logistic",
        "num_class=1e9",
        "base_score=2;objective=binary:logistic",
        "num_class=3;objective=reg:squarederror",
    ] {
        let name = settings.split('=').next().unwrap();
        assert!(parse(settings).unwrap_err().to_string().contains(name), "{settings}");
    }
    assert!(Params { subsample: 2.0, ..Params::default() }.validate().is_err());
    let mut params = Params::default();
    assert!(params.set_all([("eta", "0.1"), ("max_bin", "0")]).is_err());
    assert_eq!(params, Params::default());
}

#[test]
fn what_is_not_built_is_accepted_only_where_it_does_nothing() {
    for (name, idle, active) in [
        ("sparse_threshold", "0.2", "0.5"),
        ("use_rmm", "False", "1"),
        ("max_row_perbatch", "None", "100"),
    ] {
        assert_eq!(parse(&format!("{name}={idle}")).unwrap(), Params::default());
        assert!(
            parse(&format!("{name}={active}")).unwrap_err().to_string().contains("not supported")
        );
    }
}

#[test]
fn an_unknown_name_gets_a_warning_with_a_suggestion() {
    let warnings = |settings| warning::capture(|| parse(settings).unwrap()).1;
    assert!(warnings("max_dpeth=3")[0].ends_with("did you mean `max_depth`?"));
    assert!(warnings("max_dpeth=3;verbosity=0").is_empty());
}

//! The command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, Parser, ValueEnum};
use tensorwood::boost::DumpFormat;
use tensorwood::table::files::{DecimalMark, Request};
use tensorwood::{Result, ensure};

const EXAMPLES: &str = "\
Examples:
  tensorwood train penguins.csv --label species -o model.json max_depth=4
  tensorwood predict model.json new.csv -o predictions.csv";

/// Boosted trees for CSV, TSV, Parquet and LIBSVM files.
#[derive(Parser)]
#[command(name = "tensorwood", bin_name = "tensorwood", version, after_help = EXAMPLES)]
pub enum Command {
    /// Train a model, and print its score on held-out rows
    Train(Train),
    /// Print a model's or a saved program's prediction for each row, as CSV
    Predict(Predict),
    /// Print what each column adds to each row's prediction (SHAP values), as CSV
    Explain(Explain),
    /// Print a model's scores on labelled rows, as CSV
    Evaluate(Evaluate),
    /// Print a model's trees, or its linear weights
    Dump(Dump),
}

impl Command {
    pub fn read(args: impl Iterator<Item = OsString>) -> Result<Self, clap::Error> {
        Self::try_parse_from(args).map_err(|mut usage| {
            // The usual tip, to put `--` before it, would only lead to another error.
            if usage.kind() == ErrorKind::UnknownArgument
                && usage.get(ContextKind::SuggestedArg).is_none()
            {
                let tip = "XGBoost's parameters have no dashes, as in max_depth=4";
                usage.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
            }
            usage
        })
    }

    /// The file that it writes, if any, and those that it must leave as they are.
    pub fn files(&self) -> (Option<&Path>, Vec<&Path>) {
        let (output, inputs) = match self {
            Self::Train(args) => (Some(&*args.output), [Some(&args.data), args.eval.as_ref()]),
            Self::Predict(Predict { apply, .. })
            | Self::Explain(Explain { apply, .. })
            | Self::Evaluate(Evaluate { apply, .. }) => {
                (apply.destination.path(), [Some(&apply.data), Some(&apply.model)])
            }
            Self::Dump(args) => {
                (args.destination.path(), [Some(&args.model), args.feature_map.as_ref()])
            }
        };
        (output, inputs.into_iter().flatten().map(PathBuf::as_path).collect())
    }
}

#[derive(Args)]
pub struct Train {
    /// The table to learn from: a file, a folder of files, or - for standard input
    #[arg(value_parser = table())]
    pub data: PathBuf,
    /// The column to predict (a LIBSVM file needs none)
    #[arg(short, long, value_name = "COLUMN")]
    pub label: Option<String>,
    /// Where to save the model: JSON if the name ends in .json, otherwise UBJSON
    #[arg(short, long, value_name = "MODEL", value_parser = model_file())]
    pub output: PathBuf,
    /// Add rounds to this model, with its objective and its parameters
    #[arg(long, value_name = "MODEL")]
    pub resume: Option<PathBuf>,
    /// The most boosting rounds [default: 1000, or 100 without early stopping]
    #[arg(long, value_name = "N", value_parser = count)]
    pub rounds: Option<usize>,
    /// Stop after this many rounds without a better held-out score; 0 never stops early
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub patience: usize,
    /// The share of rows to hold out; 0 trains on all
    #[arg(long, value_name = "SHARE", default_value_t = 0.2, value_parser = share)]
    pub holdout: f64,
    /// Score on this file instead of holding out rows
    #[arg(long, value_name = "FILE", conflicts_with = "holdout", value_parser = table())]
    pub eval: Option<PathBuf>,
    /// Keep the table on this folder's disk [default: the model's, if memory is short]
    #[arg(long, value_name = "FOLDER")]
    pub cache: Option<PathBuf>,
    #[command(flatten)]
    pub roles: Roles,
    /// A column to leave out (repeatable)
    #[arg(long, value_name = "COLUMN")]
    pub ignore: Vec<String>,
    /// A column that holds categories, even if they look like numbers (repeatable)
    #[arg(long, value_name = "COLUMN")]
    pub categorical: Vec<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Apply {
    /// A model from tensorwood or XGBoost, or for `predict` a saved program
    pub model: PathBuf,
    /// A file, a folder of files, or - for standard input; unused columns are ignored
    #[arg(value_parser = table())]
    pub data: PathBuf,
    #[command(flatten)]
    pub destination: Destination,
    /// A column to leave out, for a model whose columns have no names (repeatable)
    #[arg(long, value_name = "COLUMN")]
    pub ignore: Vec<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Predict {
    /// For a program: the method to run [default: forward]
    #[arg(long, value_name = "NAME")]
    pub method: Option<String>,
    /// For a program: read an argument's column as string, int64, float64... (repeatable)
    #[arg(long, value_name = "NAME=DTYPE", value_parser = pair)]
    pub dtype: Vec<(String, String)>,
    #[command(flatten)]
    pub apply: Apply,
}

#[derive(Args)]
pub struct Evaluate {
    /// The column of labels [default: the one that the model was trained on]
    #[arg(short, long, value_name = "COLUMN")]
    pub label: Option<String>,
    #[command(flatten)]
    pub roles: Roles,
    #[command(flatten)]
    pub apply: Apply,
}

#[derive(Args)]
pub struct Explain {
    /// Divide the values among pairs of columns
    #[arg(long)]
    pub interactions: bool,
    /// Credit each split on a row's path with the change that it makes, which is faster
    #[arg(long, conflicts_with = "interactions")]
    pub approximate: bool,
    #[command(flatten)]
    pub apply: Apply,
}

#[derive(Args)]
pub struct Dump {
    /// A model from tensorwood or XGBoost
    pub model: PathBuf,
    /// text, json, or dot for Graphviz
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub format: DumpFormat,
    /// Add each node's gain and cover
    #[arg(long)]
    pub stats: bool,
    /// Name the columns by this file, which has a line `INDEX NAME TYPE` for each
    #[arg(long, value_name = "FILE")]
    pub feature_map: Option<PathBuf>,
    /// Print only this tree, counted from 0
    #[arg(long, value_name = "N")]
    pub tree: Option<usize>,
    #[command(flatten)]
    pub destination: Destination,
}

#[derive(Args)]
pub struct Destination {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Destination {
    /// `None` for standard output.
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != "-")
    }
}

/// The columns, besides the label, that are not features.
#[derive(Args)]
pub struct Roles {
    /// The column of row weights
    #[arg(long, value_name = "COLUMN")]
    weights: Option<String>,
    /// The column that says which rows are ranked together (LIBSVM files have `qid:`)
    #[arg(long, value_name = "COLUMN")]
    query: Option<String>,
    /// The column of the latest times of events, whose earliest is the label; empty if never seen
    #[arg(long, value_name = "COLUMN", conflicts_with = "query")]
    upper: Option<String>,
}

impl Roles {
    /// Adds these columns to `request`.
    pub fn add_to<'a>(&'a self, request: Request<'a>) -> Request<'a> {
        let [weights, query, upper_bounds] =
            [&self.weights, &self.query, &self.upper].map(Option::as_deref);
        Request { weights, query, upper_bounds, ..request }
    }
}

#[derive(Args)]
pub struct Common {
    /// A number or a word that means missing (repeatable for words)
    #[arg(long, value_name = "MARKER", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// The decimal mark, where a CSV file's numbers leave it open
    #[arg(long, value_name = "MARK")]
    decimal: Option<Mark>,
    /// XGBoost's parameters, such as max_depth=4 or eval_metric=auc
    #[arg(value_name = "NAME=VALUE", value_parser = pair)]
    pub params: Vec<(String, String)>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mark {
    Point,
    Comma,
}

/// How the user says that the file spells its values.
pub struct Spelling {
    /// The number that means missing.
    pub marker: Option<f32>,
    /// The words that do.
    pub words: Vec<String>,
    decimal: Option<DecimalMark>,
}

impl Common {
    pub fn spelling(&self) -> Result<Spelling> {
        let number = |text: &String| text.parse().ok().filter(|value: &f32| !value.is_nan());
        let mut markers = self.missing.iter().filter_map(number);
        let marker = markers.next();
        ensure!(markers.next().is_none(), "only one number can mean missing; give --missing one");
        let words = self.missing.iter().filter(|text| number(text).is_none()).cloned().collect();
        let decimal = self.decimal.map(|mark| match mark {
            Mark::Point => DecimalMark::Point,
            Mark::Comma => DecimalMark::Comma,
        });
        Ok(Spelling { marker, words, decimal })
    }

    pub fn sets(&self, name: &str) -> bool {
        self.params.iter().any(|(given, _)| given == name)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.params.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl Spelling {
    pub fn request(&self) -> Request<'_> {
        Request { missing: &self.words, decimal: self.decimal, ..Request::default() }
    }
}

fn table() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| if path == *"-" { "/dev/stdin".into() } else { path })
}

fn model_file() -> impl TypedValueParser<Value = PathBuf> {
    let check = |path: PathBuf| (path != *"-").then_some(path).ok_or("a model needs a file's name");
    PathBufValueParser::new().try_map(check)
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or(match Path::new(text).is_file() {
        true => "there is room for one table; to read several files, name their folder",
        false => "a parameter is written like max_depth=4",
    })?;
    Ok((name.into(), value.into()))
}

fn count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("it must be a whole number from 1")
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("it must be at least 0 and below 1")
}

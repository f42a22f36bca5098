//! From a label column to an objective, and to the numbers that it is trained on.

use std::collections::BTreeSet;

use tensorwood::boost::{Classes, Loss, Objective, Params};
use tensorwood::table::files::Places;
use tensorwood::table::{Categories, Category, Column, DType, Table};
use tensorwood::{Result, bail, ensure, error};

/// Whole numbers are taken for classes if there are no more than this many,
const MOST_NUMBERED_CLASSES: usize = 20;
/// and each has this many rows on average.
const ROWS_PER_NUMBERED_CLASS: usize = 5;

/// More names than this are taken for a wrong choice of column, unless the objective is given.
const MOST_NAMED_CLASSES: usize = 1000;

/// Completes `params` for `label`, and returns its classes if it is to be classified.
pub fn choose_task(
    label: &Column,
    params: &mut Params,
    has_objective: bool,
) -> Result<Option<Classes>> {
    let is_named = label.categories().is_some();
    let objective = params.objective;
    if let Some(loss) = params.loss() {
        return is_named.then(|| classes_for_loss(label, loss)).transpose();
    }
    if has_objective && !objective.has_classes() {
        return Ok(None);
    }
    // With `num_class`, numbers are class indices already, and some class may have no row.
    if !is_named && params.num_class > 0 {
        return Ok(None);
    }
    if !is_named && !has_objective && !looks_like_classes(&label.to_f64()) {
        return Ok(None);
    }
    let classes = classes_of(label)?;
    let count = names(&classes).len();
    if has_objective && !objective.is_multiclass() && !is_named && count != 2 {
        return Ok(None);
    }
    if count < 2 {
        bail!("every row has the same label, so there is nothing to learn");
    }
    let is_chosen = has_objective || params.num_class > 0;
    if !is_chosen
        && (count > MOST_NAMED_CLASSES || count > MOST_NUMBERED_CLASSES.max(label.rows() / 2))
    {
        bail!(
            "the label has {count} different values in {} rows; choose another column, or set \
             objective=multi:softprob if these really are classes",
            label.rows()
        );
    }
    if !is_chosen {
        params.objective = if count == 2 { Objective::BinaryLogistic } else { Objective::Softprob };
    }
    if !params.objective.is_multiclass() && count > 2 {
        bail!(
            "objective `{objective}` takes two classes, but the label has {count}; use multi:softprob"
        );
    }
    if params.objective.is_multiclass() {
        if ![0, count].contains(&params.num_class) {
            bail!(
                "num_class is {}, but the label has {count} classes; leave it unset",
                params.num_class
            );
        }
        params.num_class = count;
    }
    Ok(Some(classes))
}

/// The columns that a user's loss takes after the label.
pub fn further_columns(params: &Params) -> &[String] {
    params.loss().map_or(&[], |loss| &loss.inputs().columns)
}

/// A user's loss gets the number of each name, as it does from the classifier in Python.
fn classes_for_loss(label: &Column, loss: &Loss) -> Result<Classes> {
    let classes = classes_of(label)?;
    let count = names(&classes).len();
    let expected = if loss.is_multiclass() { loss.predictions(loss.inputs().margins) } else { 2 };
    ensure!(
        count == expected,
        "the loss tells {expected} classes apart, but the label has {count}"
    );
    Ok(classes)
}

fn looks_like_classes(labels: &[f64]) -> bool {
    let mut distinct = Vec::new();
    for label in labels {
        if !distinct.contains(label) {
            distinct.push(*label);
        }
        if distinct.len() > MOST_NUMBERED_CLASSES {
            return false;
        }
    }
    distinct.len() <= 2
        || distinct.iter().all(|label| label.fract() == 0.0)
            && distinct.len() * ROWS_PER_NUMBERED_CLASS <= labels.len()
}

/// The values that `label` holds, ascending.
fn classes_of(label: &Column) -> Result<Classes> {
    let (codes, categories) = as_categories(label)?;
    let mut is_used = vec![false; categories.len()];
    codes.into_iter().for_each(|code| is_used[code] = true);
    let used = categories.iter().zip(is_used).filter_map(|(name, is_used)| is_used.then_some(name));
    let used = BTreeSet::from_iter(used);
    let integer =
        |name: &Category| if let Category::Integer(value) = name { Some(*value) } else { None };
    let texts = || used.iter().map(Category::to_string);
    Ok(match used.iter().map(integer).collect::<Option<Vec<_>>>() {
        Some(values) if label.dtype() == DType::Bool => {
            Classes::Bool(values.iter().map(|&value| value != 0).collect())
        }
        Some(values) => Classes::Integer(values),
        None if label.categories().is_some() => Classes::Text(texts().collect()),
        None => {
            let mut values: Vec<f64> = texts().filter_map(|text| text.parse().ok()).collect();
            values.sort_by(f64::total_cmp);
            Classes::Float(values)
        }
    })
}

/// Each row's code and what the codes stand for. The reader leaves no label missing.
fn as_categories(label: &Column) -> Result<(Vec<usize>, Categories)> {
    let label = label.clone().into_categorical()?;
    let categories = label.categories().expect("the column is categorical");
    Ok((label.codes().flatten().collect(), Categories::clone(categories)))
}

/// Each label's place among `classes`, or without any the label itself.
pub fn encode(label: &Column, classes: Option<&Classes>, places: &Places) -> Result<Vec<f32>> {
    let known = match classes {
        None if label.categories().is_none() => {
            Table::from_columns(vec![label.clone()])?.warn_of_merged_labels();
            return Ok(label.to_f32());
        }
        None => {
            bail!("the objective needs labels that are numbers, but these are categories");
        }
        Some(Classes::Bool(values)) => Categories::from_numbers(&values[..]),
        Some(Classes::Integer(values)) => Categories::from_numbers(&values[..]),
        Some(Classes::Float(values)) => Categories::from_numbers(&values[..]),
        Some(Classes::Text(names)) => Categories::from_strings(names),
    };
    let (codes, given) = as_categories(label)?;
    let numbers: Vec<_> = given.iter().map(|name| known.code_of(name).ok_or(name)).collect();
    let number = |(row, code): (usize, usize)| match numbers[code] {
        Ok(number) => Ok(number as f32),
        Err(name) => {
            Err(error!("{} has the label `{name}`, which training never saw", places.of(row)))
        }
    };
    codes.into_iter().enumerate().map(number).collect()
}

/// How each class is printed.
pub fn names(classes: &Classes) -> Vec<String> {
    fn texts(values: &[impl ToString]) -> Vec<String> {
        values.iter().map(ToString::to_string).collect()
    }
    match classes {
        Classes::Bool(values) => texts(values),
        Classes::Integer(values) => texts(values),
        Classes::Float(values) => texts(values),
        Classes::Text(names) => names.clone(),
    }
}

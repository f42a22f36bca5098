//! What comes with a dataset's table: labels, weights, margins and query groups.

use std::iter::{repeat_n, zip};
use std::str::FromStr;
use std::sync::Arc;

use tensorwood_base::{Error, Result, bail, ensure, error};
use tensorwood_collective::Group;

use crate::{LabelOrders, Targets};

/// Numbers that come with a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// A label for each row. With several targets, all of the first come before the second's.
    Label,
    /// A weight for each row, or for each query group if there are groups.
    Weight,
    /// Margins that replace the model's intercept: one for each output, row after row.
    BaseMargin,
    /// The earliest that each row's event can have happened.
    LabelLowerBound,
    /// The latest that each row's event can have happened; infinity if it has not been seen.
    LabelUpperBound,
    /// For each column, how likely column sampling is to pick it.
    FeatureWeights,
}

impl Field {
    /// Every field.
    pub const ALL: [Self; 6] = [
        Self::Label,
        Self::Weight,
        Self::BaseMargin,
        Self::LabelLowerBound,
        Self::LabelUpperBound,
        Self::FeatureWeights,
    ];

    /// XGBoost's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Weight => "weight",
            Self::BaseMargin => "base_margin",
            Self::LabelLowerBound => "label_lower_bound",
            Self::LabelUpperBound => "label_upper_bound",
            Self::FeatureWeights => "feature_weights",
        }
    }

    /// Checks all that can be told without the other fields.
    pub(super) fn check(self, [rows, columns]: [usize; 2], values: &[f32]) -> Result<()> {
        let count = values.len();
        match self {
            Self::Label => check_labels(rows, values),
            Self::BaseMargin => check_base_margin(rows, Some(values)),
            Self::Weight => {
                // Fewer may be for groups that are yet to be set.
                ensure!(count <= rows, "there are {count} sample weights for {rows} rows");
                check_weights(if count == rows { "row" } else { "group" }, values, is_share())
            }
            Self::FeatureWeights => {
                ensure!(
                    count == columns,
                    "there are {count} feature weights for {columns} columns"
                );
                check_weights("column", values, false)
            }
            Self::LabelLowerBound | Self::LabelUpperBound => {
                let name = self.name();
                ensure!(count == rows, "`{name}` has {count} values for {rows} rows");
                let Some(row) = values.iter().position(|bound| bound.is_nan()) else {
                    return Ok(());
                };
                bail!(
                    "the `{name}` of row {row} is NaN; an open interval runs from 0 or to infinity"
                )
            }
        }
    }
}

impl FromStr for Field {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|field| field.name() == name).ok_or_else(|| {
            error!("there is no field `{name}`; there are {}", Self::ALL.map(Self::name).join(", "))
        })
    }
}

/// The fields and the query groups, each valid in itself. They are set one by one, in any order,
/// so whether they fit together is checked when they are used.
#[derive(Debug, Default)]
pub(super) struct Info {
    fields: [Option<Arc<Vec<f32>>>; Field::ALL.len()],
    /// The first row of each group, and then the end of the last.
    pub group_starts: Option<Vec<u32>>,
    /// What [`settle`](Self::settle) makes of the weights.
    pub row_weights: Option<Arc<Vec<f32>>>,
    orders: LabelOrders,
}

impl Info {
    pub fn get(&self, field: Field) -> Option<&[f32]> {
        self.fields[field as usize].as_deref().map(Vec::as_slice)
    }

    pub fn set(&mut self, field: Field, values: Option<Vec<f32>>) {
        self.fields[field as usize] = values.map(Arc::new);
        self.orders = LabelOrders::default();
    }

    /// Gives each row its weight, or its group's.
    pub fn settle(&mut self, rows: usize) {
        self.orders = LabelOrders::default();
        let weights = self.fields[Field::Weight as usize].as_ref();
        let weights = weights.filter(|_| self.check_fit(rows).is_ok());
        self.row_weights = match (weights, &self.group_starts) {
            (Some(weights), Some(starts)) => {
                let runs = zip(weights.iter(), starts.windows(2))
                    .flat_map(|(&weight, ends)| repeat_n(weight, (ends[1] - ends[0]) as usize));
                Some(Arc::new(runs.collect()))
            }
            _ => weights.cloned(),
        };
    }

    /// Checks that groups and weights fit the rows and each other.
    pub fn check_fit(&self, rows: usize) -> Result<()> {
        let weights = self.get(Field::Weight);
        let Some(starts) = &self.group_starts else {
            let count = weights.map_or(rows, <[f32]>::len);
            ensure!(count == rows, "there are {count} sample weights for {rows} rows");
            return Ok(());
        };
        let groups = starts.len() - 1;
        ensure!(
            starts[groups] as usize == rows,
            "the query groups have {} rows in all, but the data has {rows}",
            starts[groups]
        );
        let Some(weights) = weights else { return Ok(()) };
        ensure!(
            weights.len() == groups,
            "the number of sample weights, {}, must be equal to the number of query groups, {groups}; \
             give each group one weight",
            weights.len()
        );
        ensure!(
            zip(weights, starts.windows(2))
                .any(|(&weight, ends)| weight > 0.0 && ends[0] < ends[1])
                || is_share(),
            "only empty query groups have weight; at least one row needs a positive weight"
        );
        Ok(())
    }

    pub fn targets(&self, rows: usize) -> Result<Targets<'_>> {
        self.check_fit(rows)?;
        let bounds = self.get(Field::LabelLowerBound).zip(self.get(Field::LabelUpperBound));
        Ok(Targets {
            rows,
            labels: self.get(Field::Label).unwrap_or_default(),
            weights: self.row_weights.as_deref().map(Vec::as_slice),
            group_starts: self.group_starts.as_deref(),
            bounds: bounds.map(Into::into),
            orders: Some(&self.orders),
            group: Group::alone(),
        })
    }

    /// That of the `taken` among `rows`. Neighbours that shared a group still do.
    pub fn take_rows(&self, rows: usize, taken: &[usize]) -> Result<Self> {
        self.check_fit(rows)?;
        let mut info = Self::default();
        let groups = self.group_starts.as_ref().map(|starts| {
            let group = |&row: &usize| starts.partition_point(|&start| start as usize <= row) - 1;
            taken.iter().map(group).collect::<Vec<_>>()
        });
        let runs = groups.as_ref().map(|groups| groups.chunk_by(|a, b| a == b));
        for field in Field::ALL {
            let Some(all) = self.get(field) else { continue };
            let values = match (field, runs.clone()) {
                (Field::FeatureWeights, _) => all.to_vec(),
                (Field::Weight, Some(runs)) => runs.map(|run| all[run[0]]).collect(),
                (Field::BaseMargin, _) => {
                    let width = all.len() / rows.max(1);
                    taken.iter().flat_map(|&row| &all[row * width..][..width]).copied().collect()
                }
                _ => (all.chunks(rows.max(1)))
                    .flat_map(|run| taken.iter().map(|&row| run[row]))
                    .collect(),
            };
            info.set(field, Some(values));
        }
        info.group_starts = runs.map(|runs| starts_of(runs.map(<[usize]>::len))).transpose()?;
        Ok(info)
    }
}

/// Where groups of these sizes start, and then where the last ends.
pub(super) fn starts_of(sizes: impl IntoIterator<Item = usize>) -> Result<Vec<u32>> {
    let (mut starts, mut end) = (vec![0], 0);
    for size in sizes {
        end += size;
        let end = u32::try_from(end);
        starts.push(end.map_err(|_| error!("query groups hold fewer than 2³² rows in all"))?);
    }
    Ok(starts)
}

/// Where the runs of equal query ids start, and then where the last ends.
pub(super) fn starts_of_queries(rows: usize, qid: &[u64]) -> Result<Vec<u32>> {
    ensure!(qid.len() == rows, "`qid` has {} values for {rows} rows", qid.len());
    if let Some(row) = qid.windows(2).position(|pair| pair[1] < pair[0]) {
        bail!(
            "`qid` must be sorted in non-decreasing order, but falls from {} to {} at row {}; sort \
             the rows by it",
            qid[row],
            qid[row + 1],
            row + 1
        );
    }
    starts_of(qid.chunk_by(|a, b| a == b).map(<[u64]>::len))
}

fn fills_rows(rows: usize, values: &[f32]) -> bool {
    values.len().is_multiple_of(rows) && values.len() >= rows
}

fn check_labels(rows: usize, labels: &[f32]) -> Result<()> {
    ensure!(fills_rows(rows, labels), "there are {} labels for {rows} rows", labels.len());
    if let Some(at) = labels.iter().position(|label| !label.is_finite()) {
        bail!(
            "Label contains NaN, infinity or a value too large: the label of row {} is {}; drop or \
             fix that row",
            at % rows,
            labels[at]
        );
    }
    Ok(())
}

/// Whether other workers hold more rows, which may have all the weight.
fn is_share() -> bool {
    !Group::current().is_alone()
}

fn check_weights(bearer: &str, weights: &[f32], may_be_zero: bool) -> Result<()> {
    if let Some(at) = weights.iter().position(|weight| !(0.0..f32::INFINITY).contains(weight)) {
        bail!(
            "the weight of {bearer} {at} is {}; weights must be finite and not negative",
            weights[at]
        );
    }
    ensure!(
        may_be_zero || weights.is_empty() || weights.iter().any(|&weight| weight > 0.0),
        "every weight is zero; at least one {bearer} needs a positive weight"
    );
    Ok(())
}

pub(crate) fn check_base_margin(rows: usize, margins: Option<&[f32]>) -> Result<()> {
    let Some(margins) = margins else { return Ok(()) };
    ensure!(fills_rows(rows, margins), "there are {} base margins for {rows} rows", margins.len());
    if let Some(at) = margins.iter().position(|margin| !margin.is_finite()) {
        bail!(
            "the base margin of row {} is {}; it must be finite",
            at / (margins.len() / rows),
            margins[at]
        );
    }
    Ok(())
}

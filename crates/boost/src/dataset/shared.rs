//! A dataset as one worker's share of a table.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use tensorwood_base::{Result, bail, ensure, lock};
use tensorwood_collective::Group;
use tensorwood_table::{Csr, Outline, Schema};

use super::{Binned, Content, Dataset, Field};
use crate::bin::{Bins, Column, Cuts};

/// What comes with a worker's rows.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Form {
    labels_per_row: u32,
    margins_per_row: u32,
    has_groups: u32,
    has_bounds: u32,
}

/// The columns of the whole table.
pub(crate) struct Whole {
    pub schema: Schema,
    pub feature_types: Option<Vec<String>>,
    pub feature_weights: Option<Vec<f32>>,
}

impl Dataset {
    /// Runs `work` on this worker's rows, while the others of this thread's group do on theirs.
    /// A worker that has none gets one row without weight, which changes no result.
    pub(crate) fn on_workers<R>(&self, work: impl FnOnce(&Group, &Self) -> Result<R>) -> Result<R> {
        let group = Group::current();
        group.together(|| {
            let form = if group.is_alone() { None } else { self.agree_on_form(&group)? };
            match form.filter(|_| self.rows == 0) {
                Some(form) => work(&group, &*self.stand_in(form)?),
                None => work(&group, self),
            }
        })
    }

    fn form(&self) -> Form {
        let per_row = |field| self.field(field).map_or(0, |values| values.len() / self.rows.max(1));
        Form {
            labels_per_row: per_row(Field::Label) as u32,
            margins_per_row: per_row(Field::BaseMargin) as u32,
            has_groups: self.group_starts().is_some().into(),
            has_bounds: per_row(Field::LabelLowerBound).min(per_row(Field::LabelUpperBound)) as u32,
        }
    }

    /// That of every worker that has rows, if any has.
    fn agree_on_form(&self, group: &Group) -> Result<Option<Form>> {
        let own = Vec::from_iter((self.rows > 0).then(|| self.form()));
        let forms = group.gather(&own)?.into_iter().enumerate();
        let forms: Vec<_> = forms.filter_map(|(rank, form)| Some((rank, *form.first()?))).collect();
        let Some(&(first, form)) = forms.first() else { return Ok(None) };
        if let Some(&(other, _)) = forms.iter().find(|(_, other)| *other != form) {
            bail!(
                "{} and {} differ in which labels, bounds, base margins or query groups come with \
                 their rows; give all the same",
                group.name(first),
                group.name(other)
            );
        }
        let has_weight = self.weights().map_or(self.rows > 0, |all| all.iter().any(|&w| w > 0.0));
        ensure!(
            group.any(has_weight)?,
            "every weight is zero; at least one row needs a positive weight"
        );
        Ok(Some(form))
    }

    /// It is kept, so that a learner finds what it cached for it.
    fn stand_in(&self, form: Form) -> Result<Arc<Self>> {
        let mut kept = lock(&self.stand_in);
        if let Some(kept) = kept.as_ref().filter(|kept| kept.form() == form) {
            return Ok(kept.clone());
        }
        // Any model can read a sparse row that has no entry.
        let row = Csr { offsets: vec![0, 0], ..Csr::default() }.into_table(1)?;
        let mut builder = Self::builder(&row).weights(vec![0.0]);
        let counts = [
            (Field::Label, form.labels_per_row),
            (Field::BaseMargin, form.margins_per_row),
            (Field::LabelLowerBound, form.has_bounds),
            (Field::LabelUpperBound, form.has_bounds),
        ];
        for (field, count) in counts.into_iter().filter(|&(_, count)| count > 0) {
            builder = builder.field(field, vec![1.0; count as usize]);
        }
        let mut data =
            if form.has_groups > 0 { builder.groups(vec![1]) } else { builder }.build()?;
        (data.is_sparse, data.is_stand_in) = (false, true);
        if let Content::Bins(binned) = &self.content {
            let columns = binned.shapes.iter().map(|&shape| Column::zeros(shape, 1)).collect();
            let bins = Bins { rows: 1, cuts: binned.cuts.clone(), columns };
            data.content = Content::Bins(Binned::on_host(bins, binned.max_bin));
            (data.schema, data.is_literal) = (self.schema.clone(), self.is_literal);
            data.feature_types.clone_from(&self.feature_types);
        }
        Ok(kept.insert(data.into()).clone())
    }

    /// The columns of the table that all the workers' rows make.
    pub(crate) fn whole(&self, group: &Group) -> Result<Whole> {
        let (missing, types) =
            (self.schema.missing, self.feature_types.as_deref().map(<[_]>::to_vec));
        let (schema, feature_types) = match &self.content {
            Content::Values(values) if !group.is_alone() => {
                let outline = match &values.chunks {
                    _ if self.is_stand_in => Outline::default(),
                    Some(chunks) => chunks.outline().clone(),
                    None => Outline::of(values.host()?, missing)?,
                };
                describe(group, &outline, missing, types)?
            }
            _ => (self.schema.clone(), types),
        };
        let weights = group.gather(self.feature_weights().unwrap_or_default())?;
        let feature_weights = weights.into_iter().rfind(|weights| !weights.is_empty());
        Ok(Whole { schema, feature_types, feature_weights })
    }
}

/// The schema of all the workers' rows, and the words for its columns' types. As with batches, those
/// come from the last worker that has rows, and so does the missing marker.
pub(super) fn describe(
    group: &Group,
    own: &Outline,
    missing: f32,
    types: Option<Vec<String>>,
) -> Result<(Schema, Option<Vec<String>>)> {
    let (mut whole, mut last) = (Outline::default(), group.rank());
    for (rank, bytes) in group.gather(&own.to_bytes())?.into_iter().enumerate() {
        let outline = Outline::from_bytes(&bytes)?;
        last = if outline.rows() > 0 { rank } else { last };
        whole.merge(outline).map_err(|error| error.context(group.name(rank)))?;
    }
    let missing = group.gather(&[missing])?[last][0];
    let words = group.gather(types.unwrap_or_default().join(",").as_bytes())?.swap_remove(last);
    let words = String::from_utf8_lossy(&words);
    let types = (!words.is_empty()).then(|| words.split(',').map(String::from).collect());
    Ok((whole.schema(missing), types))
}

/// Fails with `fault` unless every worker has the same `value`.
pub(crate) fn check_same(group: &Group, value: impl Hash, fault: &str) -> Result<()> {
    if group.is_alone() {
        return Ok(());
    }
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    let digests = group.gather(&[hasher.finish()])?;
    match digests.iter().position(|digest| *digest != digests[0]) {
        Some(other) => bail!("{} and {} {fault}", group.name(0), group.name(other)),
        None => Ok(()),
    }
}

impl Binned {
    /// Checks that a bin means the same on every worker.
    pub fn check_shared(&self, group: &Group) -> Result<()> {
        let column = |(cuts, shape): (&Cuts, &crate::bin::Shape)| {
            let lowest = if let Cuts::Numbers(lowest) = cuts { &lowest[..] } else { &[] };
            (bytemuck::cast_slice::<f32, u32>(lowest).to_vec(), shape.height, shape.has_missing)
        };
        let columns = self.cuts.iter().zip(&self.shapes).filter(|_| !group.is_alone()).map(column);
        check_same(
            group,
            Vec::from_iter(columns),
            "have different bins; make the training matrix after joining the job, and without `ref`",
        )
    }
}

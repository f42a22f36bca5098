//! A learner's configuration, snapshots, and what XGBoost's interfaces ask of its description.

use tensorwood_base::warning::{capture, warn};
use tensorwood_base::{Error, ErrorKind, Result, ensure};

use super::Learner;
use crate::dataset::categorical;
use crate::format::{config, extras};
use crate::{Format, Model, Params};

impl Learner {
    /// The parameters as JSON, in the layout of XGBoost's `save_config`.
    pub fn config(&self) -> String {
        config::to_json(&self.model)
    }

    /// Takes the parameters in a [`config`](Self::config), ours or XGBoost's.
    ///
    /// # Errors
    ///
    /// If it is malformed, or as [`set_params`](Self::set_params).
    pub fn load_config(&mut self, text: &str) -> Result<()> {
        self.set_params(config::from_json(text, &self.model)?)
    }

    /// The model, if there is one, with every parameter: what XGBoost's pickles hold.
    ///
    /// # Errors
    ///
    /// As [`Model::to_bytes`].
    pub fn snapshot(&self) -> Result<Vec<u8>> {
        self.snapshot_with(self)
    }

    /// As [`snapshot`](Self::snapshot), with the configuration of `configured`.
    ///
    /// # Errors
    ///
    /// As [`Model::to_bytes`].
    pub fn snapshot_with(&self, configured: &Self) -> Result<Vec<u8>> {
        let file = self.model().map(|model| model.to_pieces(Format::Ubjson)).transpose()?;
        Ok(config::to_snapshot(&configured.model, file))
    }

    /// Opens a [`snapshot`](Self::snapshot), ours or XGBoost's. Parameters that cannot be used
    /// only get a warning.
    ///
    /// # Errors
    ///
    /// As [`Model::from_bytes`].
    pub fn from_snapshot(bytes: &[u8]) -> Result<Self> {
        let (mut learner, config) = Self::split_snapshot(bytes)?;
        learner.model.omits_extras = false;
        learner.resume_config(config.as_deref());
        Ok(learner)
    }

    /// A snapshot's model [as it was given](Self::from_bytes_as_given), and its configuration.
    ///
    /// # Errors
    ///
    /// As [`Model::from_bytes`].
    pub fn split_snapshot(bytes: &[u8]) -> Result<(Self, Option<String>)> {
        let (config, has_model) = config::in_snapshot(bytes)?;
        if has_model || config.is_none() {
            return Ok((Self::from_bytes_as_given(bytes)?, config));
        }
        Ok((Self::without_extras(Params::default())?, config))
    }

    /// Takes a snapshot's configuration, or warns that it cannot.
    pub fn resume_config(&mut self, config: Option<&str>) {
        if let Some(Err(cause)) = config.map(|config| self.load_config(config)) {
            warn(format!("the model is loaded, but not the parameters saved with it: {cause}"));
        }
    }

    /// Gives a model that has just been loaded the parameters that its user had set before, but for
    /// those that a model decides. `is_used` tells whether one has gone into an earlier model.
    /// `settings` keeps those that hold.
    ///
    /// # Errors
    ///
    /// As [`set_params`](Self::set_params).
    pub fn resume_settings(
        &mut self,
        settings: &mut Vec<(String, String)>,
        is_used: impl Fn(&str) -> bool,
    ) -> Result<()> {
        settings.retain(|(name, _)| !Params::is_of_the_model(name, is_used(name)));
        let mut params = self.params().clone();
        // Unknown names have had their warning.
        capture(|| params.set_all(settings.iter().map(|(name, value)| (name, value)))).0?;
        self.set_params(params)
    }

    /// As [`from_bytes`](Self::from_bytes), but a model without the attribute `tensorwood` never
    /// gets one.
    ///
    /// # Errors
    ///
    /// As [`Model::from_bytes`].
    pub fn from_bytes_as_given(bytes: &[u8]) -> Result<Self> {
        Self::from_valid(Model::from_bytes_as_given(bytes)?)
    }

    /// As [`new`](Self::new), for a model whose files hold only what XGBoost's do.
    ///
    /// # Errors
    ///
    /// If the parameters are invalid.
    pub fn without_extras(params: Params) -> Result<Self> {
        let mut learner = Self::new(params)?;
        learner.model.omits_extras = true;
        Ok(learner)
    }

    /// Replaces XGBoost's words for the columns' types. Which are categorical does not change.
    ///
    /// # Errors
    ///
    /// If there is no model yet, or not one known word for each column.
    pub fn set_feature_types(&mut self, types: Option<Vec<String>>) -> Result<()> {
        let (columns, types) = (self.fitted()?.schema.columns, types.unwrap_or_default());
        let count = categorical(&types)?.len();
        ensure!(
            count == 0 || count == columns,
            "there are {count} feature types for {columns} columns"
        );
        self.model.feature_types = types.into();
        Ok(())
    }

    /// As [`slice`](Self::slice), of every `step`th round from `start` up to `stop`, where 0
    /// stands for the end.
    ///
    /// # Errors
    ///
    /// If those are no rounds; of kind [`ErrorKind::Index`] if they reach past the last.
    pub fn slice_by(&self, start: i64, stop: i64, step: i64) -> Result<Self> {
        let rounds = self.rounds() as i64;
        ensure!(start >= 0 && stop >= 0, "a slice's ends must be >= 0, not {start} and {stop}");
        ensure!(step >= 1, "a slice's step must be >= 1, not {step}");
        let stop = if stop == 0 { rounds } else { stop };
        if stop > rounds {
            let message = format!("the slice ends at round {stop}, but the model has {rounds}");
            return Err(Error::new(ErrorKind::Index, message));
        }
        ensure!(start < stop, "Empty slice: it starts at round {start} and ends at {stop}");
        self.slice((start as usize..stop as usize).step_by(step as usize))
    }
}

impl Model {
    /// The name of the attribute that holds what XGBoost has no field for.
    pub const EXTRAS: &str = extras::ATTRIBUTE;

    /// What its file would have in that attribute.
    pub fn extras(&self) -> Option<String> {
        extras::write(self)
    }
}

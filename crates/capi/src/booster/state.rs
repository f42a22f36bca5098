//! What a booster has been told, and when that takes effect.
//!
//! C sets one parameter a call, and they need only agree in the end. So they wait, as do the
//! columns' names and types, until a call needs the model.

use std::sync::{Arc, Weak};

use tensorwood::Result;
use tensorwood::boost::{Dataset, Learner, Params};
use tensorwood::table::Unseen;
use tensorwood::warning::capture;

use crate::global;
use crate::matrix::{Matrix, Words};

/// Parameters of a run, which outlast any model that is loaded.
const OF_THE_RUN: [&str; 7] = [
    "device",
    "eval_metric",
    "n_jobs",
    "nthread",
    "unseen_category",
    "validate_parameters",
    "verbosity",
];

type Setting = (String, String);

pub struct State {
    pub learner: Learner,
    /// Every parameter that has been set, with its last value.
    given: Vec<Setting>,
    /// Those that are not yet in force.
    waiting: Vec<Setting>,
    /// The names and the types that are not yet in force; empty to remove them.
    words: [Option<Vec<String>>; 2],
    cache: Vec<Weak<Matrix>>,
    /// Whether the objective's own metric has been in force. Others are then added to it.
    has_metrics: bool,
    /// What a loaded model said of unseen categories, which it should say again when it is saved.
    stored_unseen: Unseen,
}

/// Who gives the gradients.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    Objective,
    Caller,
}

impl State {
    pub fn new(cache: Vec<Weak<Matrix>>) -> Result<Self> {
        let (nthread, unseen_category) = (global::settings().nthread, Unseen::Error);
        let learner =
            Learner::without_extras(Params { nthread, unseen_category, ..Params::default() })?;
        let (given, waiting, words, stored_unseen) = Default::default();
        Ok(Self { learner, given, waiting, words, cache, has_metrics: false, stored_unseen })
    }

    /// A like state around another learner.
    pub fn with_learner(&self, learner: Learner) -> Self {
        let (given, (waiting, words, cache)) = (self.given.clone(), Default::default());
        Self { learner, given, waiting, words, cache, ..*self }
    }

    #[inline]
    pub fn is_settled(&self) -> bool {
        self.waiting.is_empty()
            && self.words.iter().all(Option::is_none)
            && self.learner.model().is_some()
    }

    #[inline]
    pub fn is_quiet(&self) -> bool {
        let waiting = self.waiting.iter().rfind(|(name, _)| name == "verbosity");
        waiting.map_or(self.learner.params().verbosity == 0, |(_, level)| level == "0")
    }

    /// The matrix that a blank model would be made for.
    pub fn cached(&self) -> Option<Arc<Matrix>> {
        let is_wanted = self.learner.is_blank() || self.learner.model().is_none();
        self.cache.iter().filter(|_| is_wanted).find_map(Weak::upgrade)
    }

    /// Checks a value by itself, and keeps it for later.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        // The warning for an unknown name waits too, for `validate_parameters`.
        capture(|| Params::default().set(name, value)).0?;
        let setting = (name.to_owned(), value.to_owned());
        let is_replaced =
            |old: &Setting| old.0 == name && (name != "eval_metric" || old.1 == value);
        for settings in [&mut self.given, &mut self.waiting] {
            settings.retain(|old| !is_replaced(old));
            settings.push(setting.clone());
        }
        Ok(())
    }

    pub fn set_words(&mut self, kind: Words, words: Vec<String>) {
        self.words[kind as usize] = Some(words);
    }

    pub fn words(&self, kind: Words) -> &[String] {
        let in_model = self.learner.model().map(|model| match kind {
            Words::Names => model.schema.names.as_deref().unwrap_or_default(),
            Words::Types => &model.feature_types,
        });
        self.words[kind as usize].as_deref().or(in_model).unwrap_or_default()
    }

    /// Puts all that waits in force, making a blank model for `data` if there is no other.
    pub fn settle(&mut self, data: Option<&Dataset>) -> Result<()> {
        let data = data.filter(|data| data.rows() > 0 && data.columns() > 0);
        if self.learner.is_blank() && data.is_some() && !self.waiting.is_empty() {
            self.forget_model()?;
        }
        self.apply_params()?;
        if let (None, Some(data)) = (self.learner.model(), data) {
            self.learner.prepare_for_custom_loss(data)?;
        }
        self.apply_words()
    }

    /// The learner, ready to add a round on `data`.
    pub fn ready_for(&mut self, data: &Dataset, loss: Loss) -> Result<&mut Learner> {
        let params = self.learner.params();
        let estimates =
            loss == Loss::Objective && params.boost_from_average && params.base_score.is_none();
        if self.learner.rounds() == 0 && (self.learner.is_blank() || estimates) {
            self.forget_model()?;
        }
        self.apply_params()?;
        match loss {
            Loss::Objective => self.learner.prepare(data),
            Loss::Caller => self.learner.prepare_for_custom_loss(data),
        }?;
        self.apply_words()?;
        self.has_metrics = true;
        Ok(&mut self.learner)
    }

    /// Drops a model that has no trees, so that the next data decides its columns and intercept.
    fn forget_model(&mut self) -> Result<()> {
        let Some(model) = self.learner.model() else { return Ok(()) };
        let start = if model.omits_extras { Learner::without_extras } else { Learner::new };
        let mut learner = start(model.params.clone())?;
        learner.attributes_mut().clone_from(&model.attributes);
        for kind in [Words::Names, Words::Types] {
            self.words[kind as usize] = Some(self.words(kind).to_vec()).filter(|w| !w.is_empty());
        }
        self.learner = learner;
        Ok(())
    }

    /// If they disagree they go on waiting, and every call fails until one of them is set right.
    fn apply_params(&mut self) -> Result<()> {
        if !self.waiting.is_empty() {
            let mut params = self.learner.params().clone();
            if self.has_metrics && self.waiting.iter().any(|(name, _)| name == "eval_metric") {
                params.eval_metric = params.metrics();
            }
            // The metrics that wait add to those before.
            let metrics = params.get("eval_metric").map(|list| ("eval_metric".to_owned(), list));
            params
                .set_all(metrics.iter().chain(&self.waiting).map(|(name, value)| (name, value)))?;
            self.learner.set_params(params)?;
            self.waiting.clear();
        }
        Ok(())
    }

    fn apply_words(&mut self) -> Result<()> {
        if self.learner.model().is_none() {
            return Ok(());
        }
        let given = |words: &Vec<String>| Some(words.clone()).filter(|words| !words.is_empty());
        if let Some(names) = self.words[Words::Names as usize].as_ref().map(given)
            && names.as_deref() != self.learner.fitted()?.schema.names.as_deref()
        {
            self.learner.set_names(names)?;
        }
        if let Some(types) = self.words[Words::Types as usize].as_ref().map(given) {
            self.learner.set_feature_types(types)?;
        }
        self.words = Default::default();
        Ok(())
    }

    /// Takes a model file's learner. The parameters that were set stay, unless it decides them.
    pub fn load(&mut self, mut learner: Learner) -> Result<()> {
        let stored_unseen = learner.params().unseen_category;
        let nthread = global::settings().nthread;
        learner.set_params(Params {
            nthread,
            unseen_category: Unseen::Error,
            ..learner.params().clone()
        })?;
        let is_used = |name: &str| {
            self.learner.rounds() > 0 && self.waiting.iter().all(|setting| setting.0 != name)
        };
        let mut given = self.given.clone();
        learner.resume_settings(&mut given, is_used)?;
        let cache = std::mem::take(&mut self.cache);
        *self =
            Self { given, cache, has_metrics: false, stored_unseen, ..self.with_learner(learner) };
        Ok(())
    }

    /// Takes a snapshot's model and parameters, in place of all that was set.
    pub fn restore(&mut self, snapshot: &[u8]) -> Result<()> {
        let (learner, config) = Learner::split_snapshot(snapshot)?;
        self.given.clear();
        self.load(learner)?;
        self.learner.resume_config(config.as_deref());
        self.has_metrics = self.learner.rounds() > 0;
        self.remember_params();
        Ok(())
    }

    pub fn load_config(&mut self, config: &str) -> Result<()> {
        self.apply_params()?;
        if self.learner.is_blank() && self.cached().is_some() {
            self.forget_model()?;
        }
        self.learner.load_config(config).map(|()| self.remember_params())
    }

    /// Counts a configuration's parameters of the run as given.
    fn remember_params(&mut self) {
        let is_chosen = |(name, value): &(&str, String)| {
            OF_THE_RUN.contains(name) && (*name, &**value) != ("unseen_category", "error")
        };
        let pairs = self.learner.params().pairs().into_iter().filter(is_chosen);
        self.given = pairs.map(|(name, value)| (name.to_owned(), value)).collect();
    }

    /// The rounds that the next follows: none if it is to revise the first.
    pub fn rounds(&mut self) -> Result<usize> {
        self.apply_params().map(|()| self.learner.next_round())
    }

    /// The learner as its file should show it, where refusing unseen categories is not the
    /// model's wish but this library's default.
    pub fn for_saving<R>(&self, save: impl FnOnce(&Learner) -> Result<R>) -> Result<R> {
        let is_chosen = self.given.iter().any(|(name, _)| name == "unseen_category");
        if is_chosen || self.learner.model().is_none_or(|model| model.omits_extras) {
            return save(&self.learner);
        }
        let mut learner = self.learner.clone();
        learner.set_params(Params {
            unseen_category: self.stored_unseen,
            ..learner.params().clone()
        })?;
        save(&learner)
    }
}

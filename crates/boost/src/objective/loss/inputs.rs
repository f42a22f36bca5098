//! The numbers of a row that a loss takes.

use tensorwood_base::{Result, ensure, error};

/// The most margins that a row may have, and the most labels and other columns together.
const MOST_INPUTS: usize = 1 << 10;

/// What a [`Loss`](super::Loss) takes of each row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LossInputs {
    /// The margins, each of which gets trees of its own.
    pub margins: usize,
    /// The labels.
    pub labels: usize,
    /// The names of further numbers, such as costs. In a dataset they are the last columns of the
    /// labels.
    pub columns: Vec<String>,
}

impl Default for LossInputs {
    /// One margin and one label.
    fn default() -> Self {
        Self { margins: 1, labels: 1, columns: Vec::new() }
    }
}

impl LossInputs {
    /// All the numbers of a row.
    pub fn count(&self) -> usize {
        self.margins + self.labels + self.columns.len()
    }

    /// Whether it has one margin, one label and nothing else, and so serves any number of targets.
    pub(super) fn is_plain(&self) -> bool {
        self.count() == 2
    }

    /// Checks the counts and the names.
    ///
    /// # Errors
    ///
    /// If there are too few or too many, or a name is no identifier.
    pub fn check(&self) -> Result<()> {
        let Self { margins, labels, columns } = self;
        ensure!(
            (1..=MOST_INPUTS).contains(margins),
            "a loss takes from 1 to {MOST_INPUTS} margins a row, not {margins}"
        );
        ensure!(
            (1..=MOST_INPUTS.saturating_sub(columns.len())).contains(labels),
            "a loss takes at least 1 label a row, and at most {MOST_INPUTS} with its other columns, \
             not {labels} and {}",
            columns.len()
        );
        let is_odd = |name: &&String| name.is_empty() || name.contains([',', ';', '\n']);
        columns.iter().find(is_odd).map_or(Ok(()), |name| {
            Err(error!("a loss's column cannot be called {name:?}; use letters, digits and `_`"))
        })
    }

    pub(super) fn check_given(&self, given: usize) -> Result<()> {
        let wanted = self.count() - self.margins;
        let others = self.columns.iter().map(|name| format!(", then `{name}`")).collect::<String>();
        ensure!(
            given == wanted,
            "the loss takes {wanted} columns of labels ({} for `label`{others}), but the data has \
             {given}; give them side by side",
            self.labels
        );
        Ok(())
    }
}

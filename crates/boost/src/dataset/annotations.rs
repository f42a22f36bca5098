//! All that comes with a table, gathered before there is a dataset to hold it.

use tensorwood_base::{Result, bail};
use tensorwood_table::Table;

use super::Field;
use crate::DeviceTable;

/// What comes with a table's values. Nothing is checked until a dataset is built of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotations {
    /// Labels, weights and the like. Of two with one name, the later counts.
    pub fields: Vec<(Field, Vec<f32>)>,
    /// The sizes of the query groups.
    pub groups: Option<Vec<u32>>,
    /// A query id for each row, which outranks `groups`.
    pub qid: Option<Vec<u64>>,
    /// Names for the columns, in place of the table's own.
    pub names: Option<Vec<String>>,
    /// XGBoost's word for each column's type, of which `c` marks categories.
    pub types: Option<Vec<String>>,
}

impl Annotations {
    /// One of the fields.
    pub fn field(&self, field: Field) -> Option<&[f32]> {
        self.fields.iter().rfind(|(name, _)| *name == field).map(|(_, values)| &values[..])
    }

    /// Replaces or removes a field.
    pub fn set_field(&mut self, field: Field, values: Option<Vec<f32>>) {
        self.fields.retain(|(name, _)| *name != field);
        self.fields.extend(values.map(|values| (field, values)));
    }

    /// Gives `table` the names, and marks its categorical columns.
    ///
    /// # Errors
    ///
    /// If there is not a name and a known type for each column.
    pub fn describe<'t>(&self, table: Table<'t>) -> Result<Table<'t>> {
        let table = self.names.clone().into_iter().try_fold(table, Table::with_names)?;
        self.flags()?.into_iter().try_fold(table, Table::with_categorical)
    }

    /// As [`describe`](Self::describe), for a table on a GPU.
    ///
    /// # Errors
    ///
    /// As [`describe`](Self::describe).
    pub fn describe_device<'t>(&self, mut table: DeviceTable<'t>) -> Result<DeviceTable<'t>> {
        table.describe(self.names.clone(), self.flags()?.unwrap_or_default()).map(|()| table)
    }

    fn flags(&self) -> Result<Option<Vec<bool>>> {
        self.types.as_deref().map(categorical).transpose()
    }
}

/// Which of XGBoost's feature types are categorical.
pub(crate) fn categorical(types: &[String]) -> Result<Vec<bool>> {
    let flag = |word: &String| match word.as_str() {
        "c" => Ok(true),
        "q" | "float" | "int" | "i" => Ok(false),
        _ => bail!(
            "`feature_types` holds \"c\" for categories and \"q\" for numbers, not \"{word}\""
        ),
    };
    types.iter().map(flag).collect()
}

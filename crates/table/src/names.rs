//! Finding columns by name.

use std::hash::Hash;

use hashbrown::HashMap;
use tensorwood_base::{Result, bail, ensure, suggestion};

/// Where each of `names` is; `None` for one that is repeated.
pub(crate) fn places<K: Hash + Eq>(names: impl Iterator<Item = K>) -> HashMap<K, Option<usize>> {
    let mut places = HashMap::with_capacity(names.size_hint().0);
    for (position, name) in names.enumerate() {
        places.entry(name).and_modify(|place| *place = None).or_insert(Some(position));
    }
    places
}

/// Where the one column called `name` is.
pub(crate) fn position_of(name: &str, names: &[String]) -> Result<usize> {
    let mut matches = (0..names.len()).filter(|&i| names[i] == name);
    let Some(position) = matches.next() else {
        let hint = suggestion(name, names.iter().map(String::as_str));
        bail!("the data has no column `{name}`{hint}");
    };
    ensure!(
        matches.next().is_none(),
        "the data has more than one column `{name}`; rename or drop one"
    );
    Ok(position)
}

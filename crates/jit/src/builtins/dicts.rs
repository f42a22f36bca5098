//! Dicts.

use tensorwood_base::Error;

use super::{Builtin, position};
use crate::Type::{self, Bool, Int};
use crate::datum::{Dict, Key, List};
use crate::types::DictType;
use crate::{Datum, Stop};

pub(super) static TABLE: &[Builtin] = builtins! {
    "len" Total [Type::Dict(_)] => Int, |dict: &Dict| dict.lock().len();
    "contains" Total [Type::Dict(dict), key] if is_key(dict, key) => Bool,
        |dict: &Dict, key: &Datum| get(dict, key).is_some();
    "getitem" Partial [Type::Dict(dict), key] if is_key(dict, key) => dict.value().clone(),
        |dict: &Dict, key: &Datum| get(dict, key).ok_or_else(|| missing(key))?;
    "get" Total [Type::Dict(dict), key] if is_key(dict, key) => dict.value().unify(&Type::None)?,
        |dict: &Dict, key: &Datum| get(dict, key).unwrap_or_default();
    "get" Total [Type::Dict(dict), key, default] if is_key(dict, key) => dict.value().unify(default)?,
        |dict: &Dict, key: &Datum, default: &Datum| get(dict, key).unwrap_or_else(|| default.clone());
    "copy" Total [dict @ Type::Dict(_)] => dict.clone(), |dict: &Dict| Dict::new(dict.ty(), dict.to_vec());
    "list" Total [Type::Dict(dict)] => Type::list(dict.key().clone()).ok()?,
        |dict: &Dict; ty| List::new(ty.expect()?, each(dict, |key, _| key));
    "keys" Total [Type::Dict(dict)] => Type::list(dict.key().clone()).ok()?,
        |dict: &Dict; ty| List::new(ty.expect()?, each(dict, |key, _| key));
    "values" Total [Type::Dict(dict)] => Type::list(dict.value().clone()).ok()?,
        |dict: &Dict; ty| List::new(ty.expect()?, each(dict, |_, value| value));
    "items" Total [dict @ Type::Dict(_)] => Type::tuple(dict.contained().to_vec()).and_then(Type::list).ok()?,
        |dict: &Dict; ty| List::new(ty.expect()?, each(dict, |key, value| Datum::tuple([key, value])));
    "entry" Partial [dict @ Type::Dict(_), Int] => Type::tuple(dict.contained().to_vec()).ok()?, |dict: &Dict, at: i64| {
        let entries = dict.lock();
        let (key, value) = entries.get_index(position(at, entries.len(), "dict")?).expect("it is in range");
        Datum::tuple([key.0.clone(), value.clone()])
    };

    "setitem" Writes [Type::Dict(dict), key, value] if is_entry(dict, key, value) => Type::None,
        |dict: &Dict, key: &Datum, value: &Datum| drop(dict.lock().insert(Key(key.clone()), value.clone()));
    "setdefault" Writes [Type::Dict(dict), key, value] if is_entry(dict, key, value) => dict.value().clone(),
        |dict: &Dict, key: &Datum, value: &Datum| dict.lock().entry(Key(key.clone())).or_insert_with(|| value.clone()).clone();
    "delitem" Writes [Type::Dict(dict), key] if is_key(dict, key) => Type::None,
        |dict: &Dict, key: &Datum| remove(dict, key).map(drop).ok_or_else(|| missing(key))?;
    "pop" Writes [Type::Dict(dict), key] if is_key(dict, key) => dict.value().clone(),
        |dict: &Dict, key: &Datum| remove(dict, key).ok_or_else(|| missing(key))?;
    "pop" Writes [Type::Dict(dict), key, default] if is_key(dict, key) => dict.value().unify(default)?,
        |dict: &Dict, key: &Datum, default: &Datum| remove(dict, key).unwrap_or_else(|| default.clone());
    "popitem" Writes [dict @ Type::Dict(_)] => Type::tuple(dict.contained().to_vec()).ok()?, |dict: &Dict| {
        let (key, value) = dict.lock().pop().ok_or_else(|| Stop::raise("KeyError", "the dict is empty"))?;
        Datum::tuple([key.0, value])
    };
    "update" Writes [Type::Dict(dict), Type::Dict(more)] if is_entry(dict, more.key(), more.value()) => Type::None,
        |dict: &Dict, more: &Dict| {
            let more = more.lock().clone();
            dict.lock().extend(more);
        };
    "clear" Writes [Type::Dict(_)] => Type::None, |dict: &Dict| dict.lock().clear();
};

fn is_key(dict: &DictType, key: &Type) -> bool {
    key.is_subtype_of(dict.key())
}

fn is_entry(dict: &DictType, key: &Type, value: &Type) -> bool {
    is_key(dict, key) && value.is_subtype_of(dict.value())
}

fn get(dict: &Dict, key: &Datum) -> Option<Datum> {
    dict.lock().get(&Key(key.clone())).cloned()
}

fn remove(dict: &Dict, key: &Datum) -> Option<Datum> {
    dict.lock().shift_remove(&Key(key.clone()))
}

fn each(dict: &Dict, item: fn(Datum, Datum) -> Datum) -> Vec<Datum> {
    dict.to_vec().into_iter().map(|(key, value)| item(key, value)).collect()
}

fn missing(key: &Datum) -> Error {
    Stop::raise("KeyError", format!("{key:?}"))
}

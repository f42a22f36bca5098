//! The containers' methods as operations, for Python and the JIT.

use tensorwood_base::{Result, error};

use super::{Table, TensorKey, TensorMap, Vocabulary};
use crate::registry::Argument;
use crate::{DType, Tensor, Value, op};

/// A tensor, a number or a string, as a tensor.
fn tensor_of(value: &Value) -> Result<Tensor> {
    match value {
        Value::Tensor(tensor) => Ok(tensor.clone()),
        Value::Str(text) => Tensor::from_strings([&**text], &[]),
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => {
            let number = crate::Scalar::from_value(value)?;
            Tensor::scalar(number, number.dtype())
        }
        _ => Err(
            error!(Type: "expected a tensor, a number or a string, not {}", value.kind().name()),
        ),
    }
}

fn key_of(value: &Value) -> Result<TensorKey> {
    match value {
        Value::Object(_) => <&TensorKey>::from_value(value).cloned(),
        _ => TensorKey::new(&tensor_of(value)?),
    }
}

/// Declares operations that only pass their arguments on.
macro_rules! methods {
    ($($function:ident $($name:literal)|+ $([$flag:ident])? ($($params:tt)*) -> $result:ty = $body:expr;)*) => {$(
        /// See the method of this name.
        #[op($($name,)+ $($flag,)? text, dynamic)]
        fn $function($($params)*) -> Result<$result> {
            $body
        }
    )*};
}

methods! {
    new_key "TensorKey.__new__" (tensor: &Value) -> TensorKey = key_of(tensor);
    key_tensor "TensorKey.to_tensor" (key: &TensorKey) -> Tensor = key.to_tensor();
    key_hash "TensorKey.__hash__" (key: &TensorKey) -> i64 = Ok(key.fingerprint().cast_signed());
    key_equals "TensorKey.__eq__" (key: &TensorKey, other: &TensorKey) -> bool = Ok(key == other);
    key_differs "TensorKey.__ne__" (key: &TensorKey, other: &TensorKey) -> bool = Ok(key != other);

    new_map "TensorMap.__new__" [mutates] () -> TensorMap = Ok(TensorMap::default());
    map_copy "TensorMap.copy" [mutates] (map: &TensorMap) -> TensorMap = Ok(map.clone());
    map_insert "TensorMap.insert" | "TensorMap.__setitem__" [mutates]
        (map: &TensorMap, key: &Value, value: &Tensor) -> () =
        key_of(key).map(|key| drop(map.insert(key, value.clone())));
    map_lookup "TensorMap.lookup" | "TensorMap.__getitem__" [view]
        (map: &TensorMap, key: &Value) -> Tensor = map.lookup(&key_of(key)?);
    map_erase "TensorMap.erase" | "TensorMap.__delitem__" [mutates]
        (map: &TensorMap, key: &Value) -> () = map.erase(&key_of(key)?).map(drop);
    map_pop "TensorMap.pop" [mutates] (map: &TensorMap, key: &Value) -> Tensor = map.erase(&key_of(key)?);
    map_popitem "TensorMap.popitem" [mutates] (map: &TensorMap) -> (Tensor, Tensor) = {
        let (key, value) = map.pop_last().ok_or_else(|| error!(Name: "the map is empty"))?;
        Ok((key.to_tensor()?, value))
    };
    map_clear "TensorMap.clear" [mutates] (map: &TensorMap) -> () = {
        map.clear();
        Ok(())
    };
    map_has_key "TensorMap.has_key" | "TensorMap.__contains__"
        (map: &TensorMap, key: &Value) -> bool = Ok(map.get(&key_of(key)?).is_some());
    map_size "TensorMap.size" | "TensorMap.__len__" (map: &TensorMap) -> i64 = Ok(map.len() as i64);
    map_stack_keys "TensorMap.stack_keys" (map: &TensorMap) -> Tensor = map.stack_keys();
    map_keys "TensorMap.keys" (map: &TensorMap) -> Vec<Tensor> =
        map.iter().map(|(key, _)| key.to_tensor()).collect();
    map_values "TensorMap.values" [view] (map: &TensorMap) -> Vec<Tensor> =
        Ok(map.iter().map(|(_, value)| value).collect());

    new_table "Table.__new__" [mutates] (keys: &Tensor, values: &Tensor, default: &Value) -> Table = {
        let default = match default {
            // A number has no width of its own to be rounded to first.
            &Value::Float(number) if values.dtype().is_float() => Tensor::scalar(number, values.dtype())?,
            _ => tensor_of(default)?,
        };
        Table::new(keys, values, &default)
    };
    table_lookup "Table.lookup" | "Table.__getitem__" | "Table.__call__"
        (table: &Table, keys: &Tensor) -> Tensor = table.lookup(keys);
    table_contains "Table.contains" (table: &Table, keys: &Tensor) -> Tensor = table.contains(keys);
    table_insert "Table.insert" [mutates] (table: &Table, keys: &Tensor, values: &Tensor) -> () =
        table.insert(keys, values);
    table_remove "Table.remove" [mutates] (table: &Table, keys: &Tensor) -> () = table.remove(keys);
    table_export "Table.export" (table: &Table) -> (Tensor, Tensor) = table.export();
    table_size "Table.size" | "Table.__len__" (table: &Table) -> i64 = Ok(table.len() as i64);
    table_key_dtype "Table.key_dtype" (table: &Table) -> DType = Ok(table.key_dtype());
    table_capacity "Table.capacity" (table: &Table) -> i64 = Ok(table.capacity() as i64);

    new_vocabulary "Vocabulary.__new__" (words: &Tensor, #[or(0)] buckets: i64) -> Vocabulary =
        Vocabulary::new(words, buckets);
    vocabulary_lookup "Vocabulary.lookup" | "Vocabulary.__getitem__" | "Vocabulary.__call__"
        (vocabulary: &Vocabulary, words: &Tensor) -> Tensor = vocabulary.lookup(words);
    vocabulary_words "Vocabulary.words" (vocabulary: &Vocabulary) -> Tensor = vocabulary.words();
    vocabulary_key_dtype "Vocabulary.key_dtype" (vocabulary: &Vocabulary) -> DType =
        Ok(vocabulary.key_dtype());
    vocabulary_buckets "Vocabulary.buckets" (vocabulary: &Vocabulary) -> i64 =
        Ok(vocabulary.buckets());
    vocabulary_size "Vocabulary.size" | "Vocabulary.__len__" (vocabulary: &Vocabulary) -> i64 =
        Ok(vocabulary.size());
}

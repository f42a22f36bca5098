//! Lists and tuples.

use std::cmp::Ordering;
use std::sync::MutexGuard;

use tensorwood_base::{Result, memory};

use super::general::have_order;
use super::numbers::{add, fitting, pick, promoted};
use super::{Builtin, is_bound, is_index, position, repeated, sliced, value_error};
use crate::Datum;
use crate::Type::{self, Bool, Float, Int};
use crate::datum::List;

pub(super) static TABLE: &[Builtin] = builtins! {
    "len" Total [Type::List(_)] => Int, |list: &List| list.lock().len();
    "len" Total [Type::Tuple(_)] => Int, |tuple: &Datum| tuple.items()?.len();
    "getitem" Partial [Type::List(list), index] if is_index(index) => list.element().clone(),
        |list: &List, index: i64| with_item(list, index, |items, at| items[at].clone())?;
    "getitem" Partial [tuple @ Type::Tuple(_), index] if is_index(index) => item(tuple)?,
        |tuple: &crate::datum::Tuple, index: i64| tuple[position(index, tuple.len(), "tuple")?].clone();
    "slice" Partial [list @ Type::List(_), a, b, c] if [a, b, c].into_iter().all(is_bound) => list.clone(),
        |list: &List, start: Option<i64>, end: Option<i64>, step: Option<i64>| {
            List::new(list.ty(), sliced(&list.lock(), [start, end, step])?)
        };
    "add" Total [a @ Type::List(_), b] if a == b => a.clone(),
        |a: &List, b: &List| List::new(a.ty(), [a.to_vec(), b.to_vec()].concat());
    "add" Total [Type::Tuple(a), Type::Tuple(b)] => Type::tuple([a.items(), b.items()].concat()).ok()?,
        |a: &Datum, b: &Datum| Datum::tuple([a.items()?, b.items()?].concat());
    "mul" Partial [list @ Type::List(_), Int] => list.clone(),
        |list: &List, times: i64| List::new(list.ty(), repeated(&list.lock(), times)?);
    "mul" Partial [Int, list @ Type::List(_)] => list.clone(),
        |times: i64, list: &List| List::new(list.ty(), repeated(&list.lock(), times)?);
    "copy" Total [list @ Type::List(_)] => list.clone(), |list: &List| List::new(list.ty(), list.to_vec());
    "list" Total [items] => list_of(items)?, |items: &Datum; ty| List::new(ty.expect()?, items.items()?);
    "reversed" Total [items] => list_of(items)?,
        |items: &Datum; ty| List::new(ty.expect()?, items.items()?.into_iter().rev().collect());
    "sorted" Partial [items] if is_sortable(items) => list_of(items)?,
        |items: &Datum; ty| List::new(ty.expect()?, sorted(items.items()?, false)?);
    "sorted" Partial [items, Bool] if is_sortable(items) => list_of(items)?,
        |items: &Datum, reverse: bool; ty| List::new(ty.expect()?, sorted(items.items()?, reverse)?);

    "contains" Partial [Type::List(_) | Type::Tuple(_), _] => Bool, |items: &Datum, x: &Datum| find(items, x)?.is_some();
    "index" Partial [Type::List(_) | Type::Tuple(_), _] => Int, |items: &Datum, x: &Datum| index(items, x)?;
    "count" Partial [Type::List(_) | Type::Tuple(_), _] => Int,
        |items: &Datum, x: &Datum| items.items()?.iter().map(|item| matches(item, x).map(i64::from)).sum::<Result<i64>>()?;
    "min" Partial [items] if is_sortable(items) => item(items)?, |items: &Datum| extreme(items, Ordering::Less)?;
    "max" Partial [items] if is_sortable(items) => item(items)?, |items: &Datum| extreme(items, Ordering::Greater)?;
    "any" Partial [Type::List(_) | Type::Tuple(_)] => Bool, |items: &Datum| has_truth(items, true)?;
    "all" Partial [Type::List(_) | Type::Tuple(_)] => Bool, |items: &Datum| !has_truth(items, false)?;
    "sum" Total [items] => promoted(&item(items)?, &Int)?, |items: &Datum; ty| {
        let zero = if *ty == Float { Datum::Float(0.0) } else { Datum::Int(0) };
        items.items()?.iter().try_fold(zero, |sum, item| add(&sum, item))?
    };
    "math.prod" Total [items] if item(items)? == Int => Int, |items: &Datum| {
        items.items()?.iter().try_fold(1_i64, |product, item| fitting(product.checked_mul(item.get()?)))?
    };

    "append" Writes [Type::List(list), x] if x.is_subtype_of(list.element()) => Type::None,
        |list: &List, x: &Datum| with_room(list, 1)?.push(x.clone());
    "extend" Writes [Type::List(list), more @ (Type::List(_) | Type::Tuple(_))]
        if more.contained().iter().all(|x| x.is_subtype_of(list.element())) => Type::None,
        |list: &List, more: &Datum| {
            let more = more.items()?;
            with_room(list, more.len())?.extend(more);
        };
    "insert" Writes [Type::List(list), Int, x] if x.is_subtype_of(list.element()) => Type::None,
        |list: &List, index: i64, x: &Datum| {
            let mut items = with_room(list, 1)?;
            let len = items.len() as i64;
            items.insert(if index < 0 { index + len } else { index }.clamp(0, len) as usize, x.clone());
        };
    "setitem" Writes [Type::List(list), index, x] if is_index(index) && x.is_subtype_of(list.element()) => Type::None,
        |list: &List, index: i64, x: &Datum| with_item(list, index, |items, at| items[at] = x.clone())?;
    "delitem" Writes [Type::List(_), index] if is_index(index) => Type::None,
        |list: &List, index: i64| with_item(list, index, Vec::remove).map(drop)?;
    "pop" Writes [Type::List(list)] => list.element().clone(), |list: &List| with_item(list, -1, Vec::remove)?;
    "pop" Writes [Type::List(list), index] if is_index(index) => list.element().clone(),
        |list: &List, index: i64| with_item(list, index, Vec::remove)?;
    "remove" Writes [Type::List(_), _] => Type::None,
        |list: &Datum, x: &Datum| with_item(list.get()?, index(list, x)? as i64, Vec::remove).map(drop)?;
    "clear" Writes [Type::List(_)] => Type::None, |list: &List| list.lock().clear();
    "reverse" Writes [Type::List(_)] => Type::None, |list: &List| list.lock().reverse();
    "sort" Writes [list @ Type::List(_)] if is_sortable(list) => Type::None, |list: &List| sort(list, false)?;
    "sort" Writes [list @ Type::List(_), Bool] if is_sortable(list) => Type::None,
        |list: &List, reverse: bool| sort(list, reverse)?;
};

/// The type that all the items of a list or a tuple have.
fn item(items: &Type) -> Option<Type> {
    let (Type::List(_) | Type::Tuple(_)) = items else { return None };
    let (first, rest) = items.contained().split_first()?;
    rest.iter().try_fold(first.clone(), |common, next| common.unify(next))
}

fn list_of(items: &Type) -> Option<Type> {
    Type::list(item(items)?.unrefined()).ok()
}

fn is_sortable(items: &Type) -> bool {
    item(items).is_some_and(|item| have_order(&item, &item))
}

fn with_room(list: &List, more: usize) -> Result<MutexGuard<'_, Vec<Datum>>> {
    let mut items = list.lock();
    memory::reserve(&mut items, more, "a longer list")?;
    Ok(items)
}

fn with_item<T>(
    list: &List,
    index: i64,
    act: impl FnOnce(&mut Vec<Datum>, usize) -> T,
) -> Result<T> {
    let mut items = list.lock();
    let at = position(index, items.len(), "list")?;
    Ok(act(&mut items, at))
}

fn matches(item: &Datum, x: &Datum) -> Result<bool> {
    Ok(item.is(x) || item.equals(x)?)
}

fn find(items: &Datum, x: &Datum) -> Result<Option<usize>> {
    for (at, item) in items.items()?.iter().enumerate() {
        if matches(item, x)? {
            return Ok(Some(at));
        }
    }
    Ok(None)
}

fn index(items: &Datum, x: &Datum) -> Result<usize> {
    find(items, x)?.ok_or_else(|| value_error(format!("{x:?} is not among the items")))
}

fn has_truth(items: &Datum, truth: bool) -> Result<bool> {
    items.items()?.iter().try_fold(false, |is_found, item| Ok(is_found || item.truth()? == truth))
}

fn extreme(items: &Datum, order: Ordering) -> Result<Datum> {
    let mut items = items.items()?.into_iter();
    let first =
        items.next().ok_or_else(|| value_error("an empty list has no least or greatest item"))?;
    items.try_fold(first, |best, next| pick(&best, &next, order, &Type::Any))
}

fn sorted(mut items: Vec<Datum>, reverse: bool) -> Result<Vec<Datum>> {
    for item in &items {
        if !item.is_ordered() {
            return Err(value_error(format!("cannot sort {item:?}, which has no order")));
        }
    }
    items.sort_by(|a, b| {
        let order = a.order(b).ok().flatten().unwrap_or(Ordering::Equal);
        if reverse { order.reverse() } else { order }
    });
    Ok(items)
}

fn sort(list: &List, reverse: bool) -> Result<()> {
    sorted(list.to_vec(), reverse).map(|items| *list.lock() = items)
}

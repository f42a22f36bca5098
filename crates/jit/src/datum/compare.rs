//! Truth, equality and order, as Python has them.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use tensorwood_base::{Result, bail, ensure};

use super::Datum;
use crate::types::MAX_DEPTH;

/// A dict's key. Tensors go by identity.
#[derive(Clone)]
pub struct Key(pub Datum);

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Datum::Float(_) | Datum::Complex(..), _)
                if self.0.equals(&other.0).unwrap_or(false) =>
            {
                true
            }
            (a, b) => a.is(b),
        }
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Datum::Bool(flag) => flag.hash(state),
            Datum::Int(number) => number.hash(state),
            // Adding zero makes the two zeros one.
            Datum::Float(real) | Datum::Complex(real, _) => (real + 0.0).to_bits().hash(state),
            Datum::Str(text) => text.hash(state),
            Datum::Tensor(tensor) => tensor.id().hash(state),
            _ => {}
        }
    }
}

impl Datum {
    /// `self is other`. Numbers and strings are the same if their types and their bits are.
    pub fn is(&self, other: &Self) -> bool {
        let same = |a: &f64, b: &f64| a.to_bits() == b.to_bits();
        match (self, other) {
            (Self::None, Self::None) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => same(a, b),
            (Self::Complex(a, b), Self::Complex(c, d)) => same(a, c) && same(b, d),
            (Self::DType(a), Self::DType(b)) => a == b,
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::Tensor(a), Self::Tensor(b)) => a.is(b),
            _ => self.address().is_some_and(|address| other.address() == Some(address)),
        }
    }

    /// `bool(self)`.
    ///
    /// # Errors
    ///
    /// For a tensor that has not exactly one element.
    pub fn truth(&self) -> Result<bool> {
        Ok(match self {
            Self::None => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Complex(real, imaginary) => *real != 0.0 || *imaginary != 0.0,
            Self::Str(text) => !text.is_empty(),
            Self::Tensor(tensor) => {
                ensure!(
                    tensor.numel() == 1,
                    "the truth of a tensor of shape {:?} is ambiguous; use `.any()` or `.all()`",
                    tensor.shape()
                );
                tensor.item()?.to_f64() != 0.0
            }
            Self::List(list) => !list.lock().is_empty(),
            Self::Tuple(tuple) => !tuple.is_empty(),
            Self::Dict(dict) => !dict.lock().is_empty(),
            _ => true,
        })
    }

    /// `bool(self == other)`.
    ///
    /// # Errors
    ///
    /// For different tensors of several elements, or containers that nest too deeply.
    pub fn equals(&self, other: &Self) -> Result<bool> {
        self.equals_within(other, MAX_DEPTH)
    }

    fn equals_within(&self, other: &Self, depth: usize) -> Result<bool> {
        let depth = deeper(depth)?;
        let all_equal = |a: &[Self], b: &[Self]| {
            Ok(a.len() == b.len() && first_difference(a, b, depth)?.is_none())
        };
        match (self, other) {
            (Self::Tensor(a), Self::Tensor(b)) => Self::Tensor(a.eq(b)?).truth(),
            (Self::Tuple(a), Self::Tuple(b)) => all_equal(a, b),
            (Self::List(a), Self::List(b)) => all_equal(&a.to_vec(), &b.to_vec()),
            (Self::Dict(a), Self::Dict(b)) => {
                let (keys, ours): (Vec<_>, Vec<_>) = a.to_vec().into_iter().unzip();
                let theirs = b.lock().clone();
                let found = keys.into_iter().filter_map(|key| theirs.get(&Key(key)).cloned());
                Ok(ours.len() == theirs.len() && all_equal(&ours, &found.collect::<Vec<_>>())?)
            }
            (Self::Complex(a, b), Self::Complex(c, d)) => Ok(a == c && b == d),
            (Self::Complex(real, imaginary), other) | (other, Self::Complex(real, imaginary)) => {
                Ok(*imaginary == 0.0 && Self::Float(*real).equals_within(other, depth)?)
            }
            _ => Ok(order_of_numbers(self, other)
                .map_or_else(|| self.is(other), |order| order == Some(Ordering::Equal))),
        }
    }

    /// The order of numbers, strings, lists or tuples. NaN has none.
    ///
    /// # Errors
    ///
    /// For other types.
    pub fn order(&self, other: &Self) -> Result<Option<Ordering>> {
        self.order_within(other, MAX_DEPTH)
    }

    /// Whether it has a place in a total order of its type, as NaN has not.
    pub(crate) fn is_ordered(&self) -> bool {
        match self {
            // Only values of types without `Any` are sorted, so this recursion is bounded.
            Self::List(list) => list.to_vec().iter().all(Self::is_ordered),
            Self::Tuple(tuple) => tuple.iter().all(Self::is_ordered),
            Self::Float(number) => !number.is_nan(),
            _ => matches!(self, Self::Bool(_) | Self::Int(_) | Self::Str(_)),
        }
    }

    fn order_within(&self, other: &Self, depth: usize) -> Result<Option<Ordering>> {
        let depth = deeper(depth)?;
        let by_items = |a: &[Self], b: &[Self]| match first_difference(a, b, depth)? {
            Some(at) => a[at].order_within(&b[at], depth),
            None => Ok(Some(a.len().cmp(&b.len()))),
        };
        match (self, other, order_of_numbers(self, other)) {
            (_, _, Some(order)) => Ok(order),
            (Self::Str(a), Self::Str(b), _) => Ok(Some(a.cmp(b))),
            (Self::Tuple(a), Self::Tuple(b), _) => by_items(a, b),
            (Self::List(a), Self::List(b), _) => by_items(&a.to_vec(), &b.to_vec()),
            _ => bail!(Type: "{} and {} have no order", self.ty(), other.ty()),
        }
    }
}

fn deeper(depth: usize) -> Result<usize> {
    ensure!(depth > 0, "cannot compare values that nest more than {MAX_DEPTH} deep");
    Ok(depth - 1)
}

fn first_difference(a: &[Datum], b: &[Datum], depth: usize) -> Result<Option<usize>> {
    for (at, (a, b)) in a.iter().zip(b).enumerate() {
        if !a.is(b) && !a.equals_within(b, depth)? {
            return Ok(Some(at));
        }
    }
    Ok(None)
}

/// The exact order of two real numbers, if both are that.
fn order_of_numbers(a: &Datum, b: &Datum) -> Option<Option<Ordering>> {
    // An int that rounds to a float is told apart from it by comparing them as wide integers.
    let key = |datum: &Datum| match *datum {
        Datum::Bool(flag) => Some((f64::from(flag), i128::from(flag))),
        Datum::Int(number) => Some((number as f64, i128::from(number))),
        Datum::Float(number) => Some((number, number as i128)),
        _ => None,
    };
    Some(key(a)?.partial_cmp(&key(b)?))
}

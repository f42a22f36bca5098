//! A table from elements to rows of values.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use tensorwood_base::{Result, ensure};

use super::index::Index;
use crate::registry::Class;
use crate::{DType, Dims, Tensor, autograd};

/// Looks up, inserts and removes whole batches of keys. Many threads may look up at once.
///
/// Keys are strings, integers by value, or floats by their bits. Values are copied, and no gradient
/// flows through them.
///
/// ```
/// use tensorwood_tensor::lookup::Table;
/// use tensorwood_tensor::{DType, Tensor};
///
/// let cities = Tensor::from_strings(["Oslo", "Lima"], &[2])?;
/// let heights = Tensor::from_slice(&[23.0_f32, 161.0], &[2])?;
/// let table = Table::new(&cities, &heights, &Tensor::scalar(-1, DType::F32)?)?;
/// let found = table.lookup(&Tensor::from_strings(["Lima", "Rome"], &[2])?)?;
/// assert_eq!(found.to_vec::<f32>()?, [161.0, -1.0]);
/// # Ok::<(), tensorwood_base::Error>(())
/// ```
#[derive(Debug)]
pub struct Table(RwLock<Contents>);

#[derive(Debug)]
struct Contents {
    /// Each key's row.
    index: Index,
    /// Row 0 is the default, and the last ones may be spare.
    rows: Tensor,
    /// Rows whose keys have been removed.
    freed: Vec<u32>,
}

impl Table {
    /// A table with a value for each element of `keys`. `values` has their shape and then that of
    /// one value, to which `default` is broadcast.
    ///
    /// # Errors
    ///
    /// As [`insert`](Self::insert), or if a key is given two different values.
    pub fn new(keys: &Tensor, values: &Tensor, default: &Tensor) -> Result<Self> {
        let (dtype, given) = (values.dtype(), default.dtype());
        ensure!(
            given.can_cast_to(dtype),
            Type: "the values are {dtype}, so the default cannot be {given}; convert one of them"
        );
        refuse_tracked(default)?;
        let own = values.shape().get(keys.ndim()..).unwrap_or_default();
        let rows = stored_as(default, dtype)?
            .expand_to(own)
            .map_err(|error| error.context("the default"))?;
        let (index, rows) = (Index::new(keys.dtype()), rows.unsqueeze(0)?.duplicate()?);
        let table = Self(RwLock::new(Contents { index, rows, freed: Vec::new() }));
        table.insert(keys, values)?;
        ensure!(
            table.len() == keys.numel()
                || super::TensorKey::new(&table.lookup(keys)?)? == super::TensorKey::new(values)?,
            "a key is repeated with different values; drop the duplicates, or use `insert`, in which the last wins"
        );
        Ok(table)
    }

    /// The value of each element of `keys`, or the default.
    ///
    /// # Errors
    ///
    /// If they are of another kind than this table's.
    pub fn lookup(&self, keys: &Tensor) -> Result<Tensor> {
        let contents = self.read();
        let found = contents.index.find(keys, |_| 0)?.reshape_to(&[keys.numel()])?;
        let values = contents.rows.index_select(0, &found)?;
        values.reshape_to(&contents.shape_for(keys.shape())).map(|values| values.detach())
    }

    /// Whether each element of `keys` has a value.
    ///
    /// # Errors
    ///
    /// As [`lookup`](Self::lookup).
    pub fn contains(&self, keys: &Tensor) -> Result<Tensor> {
        self.read().index.find(keys, |_| 0)?.to(DType::Bool)
    }

    /// Sets the value of each element of `keys`. Of several for one key, the last stays.
    ///
    /// # Errors
    ///
    /// If keys or values do not fit the table, or gradients are being recorded for the values.
    pub fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        refuse_tracked(values)?;
        let mut contents = self.write();
        let shape = contents.shape_for(keys.shape());
        let flat = contents.shape_for(&[keys.numel()]);
        let Contents { index, rows, freed } = &mut *contents;
        ensure!(
            values.shape() == &shape[..]
                && (values.dtype().can_cast_to(rows.dtype()) || values.numel() == 0),
            "keys of shape {:?} need {} values of shape {shape:?}, not {values:?}",
            keys.shape(),
            rows.dtype()
        );
        if keys.numel() == 0 {
            return Ok(());
        }

        let values = stored_as(values, rows.dtype())?.reshape_to(&flat)?;
        // Room comes first, so that a failure leaves no key without its value.
        let absent = keys.detach().masked_select(&index.find(keys, |_| 0)?.eq(0)?)?;
        let mut distinct = Index::new(index.dtype());
        distinct.update(&absent, |distinct, key| distinct.get_or_insert(key, || 0))?;
        let needed = 1 + index.len() + distinct.len();
        if needed > rows.shape()[0] {
            let mut spare = Dims::from_slice(rows.shape());
            spare[0] = (needed - spare[0]).max(spare[0] / 2);
            *rows = Tensor::cat(&[rows.clone(), rows.narrow(0, 0, 1)?.expand_to(&spare)?], 0)?;
        }
        let places = index.update(keys, |index, key| {
            let next = index.len() as u32 + 1;
            i64::from(index.get_or_insert(key, || freed.pop().unwrap_or(next)))
        })?;
        let places = crate::Index::Tensor(Tensor::from_slice(&places, &[places.len()])?);
        rows.assign(&[places], &values)?;
        rows.forget_overwritten_strings()
    }

    /// Removes those elements of `keys` that it has. Later keys take their room.
    ///
    /// # Errors
    ///
    /// As [`lookup`](Self::lookup).
    pub fn remove(&self, keys: &Tensor) -> Result<()> {
        let Contents { index, freed, .. } = &mut *self.write();
        index.update(keys, |index, key| freed.extend(index.remove(key))).map(drop)
    }

    /// Copies of all the keys, as a vector, and of their values.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    pub fn export(&self) -> Result<(Tensor, Tensor)> {
        let contents = self.read();
        let (keys, places) = contents.index.entries()?;
        Ok((keys, contents.rows.index_select(0, &places)?))
    }

    /// The dtype of its keys, which is `I64` for any signed or narrow integers.
    pub fn key_dtype(&self) -> DType {
        self.read().index.dtype()
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.read().index.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The keys that its values have room for.
    pub fn capacity(&self) -> usize {
        self.read().rows.shape()[0] - 1
    }

    fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Contents> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Contents {
    fn shape_for(&self, keys: &[usize]) -> Dims {
        keys.iter().chain(&self.rows.shape()[1..]).copied().collect()
    }
}

/// `values` in a table's dtype, unless an integer would wrap.
fn stored_as(values: &Tensor, dtype: DType) -> Result<Tensor> {
    let stored = values.detach().to(dtype)?;
    ensure!(
        !dtype.is_integer()
            || dtype == values.dtype()
            || stored.double()?.equal(&values.double()?)?,
        "a value does not fit in this table's {dtype}; make the table with wider values"
    );
    Ok(stored)
}

fn refuse_tracked(values: &Tensor) -> Result<()> {
    ensure!(
        !autograd::tracks([values]),
        "no gradient flows through a lookup table; `detach()` the values, or to train them, look up \
         ids in a `Vocabulary` and give those to an `Embedding`"
    );
    Ok(())
}

impl Class for Table {
    const NAME: &'static str = "Table";

    fn to_tensors(&self) -> Result<Vec<Tensor>> {
        let (keys, values) = self.export()?;
        Ok(vec![keys, values, self.read().rows.select(0, 0)?.duplicate()?])
    }

    fn from_tensors(tensors: Vec<Tensor>) -> Result<Self> {
        let [keys, values, default] = super::exactly(tensors)?;
        Self::new(&keys, &values, &default)
    }
}

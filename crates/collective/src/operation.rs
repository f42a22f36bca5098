//! Reductions as XGBoost's interfaces number them.

use bytemuck::Pod;
use tensorwood_base::{Result, bail, ensure};

use crate::Group;

/// A way to combine numbers of one type.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    data_type: i32,
    operator: i32,
}

macro_rules! floats {
    ($type:ty, $group:expr, $bytes:expr, $operator:expr) => {
        match $operator {
            0 => reduce($group, $bytes, <$type>::max),
            1 => reduce($group, $bytes, <$type>::min),
            _ => reduce($group, $bytes, |a: $type, b| a + b),
        }
    };
}

macro_rules! integers {
    ($type:ty, $group:expr, $bytes:expr, $operator:expr) => {{
        let operators: [fn($type, $type) -> $type; 6] =
            [Ord::max, Ord::min, <$type>::wrapping_add, |a, b| a & b, |a, b| a | b, |a, b| a ^ b];
        reduce($group, $bytes, operators[$operator as usize])
    }};
}

impl Operation {
    /// `data_type` is 1 or 2 for floats of 32 or 64 bits, 4 to 7 for signed integers of 8 to 64
    /// bits, and 8 to 11 for unsigned ones. `operator` is 0 to 5: maximum, minimum, sum, and for
    /// integers also bitwise and, or and exclusive or.
    ///
    /// # Errors
    ///
    /// If they are anything else.
    pub fn new(data_type: i32, operator: i32) -> Result<Self> {
        match data_type {
            1 | 2 => {
                ensure!((0..3).contains(&operator), "floats take only maximum, minimum and sum")
            }
            4..=11 => ensure!((0..6).contains(&operator), "there is no operation {operator}"),
            _ => bail!("allreduce takes integers, and floats of 32 or 64 bits; convert the data"),
        }
        Ok(Self { data_type, operator })
    }

    /// The bytes in one number.
    pub fn width(self) -> usize {
        if self.data_type < 4 { 2 << self.data_type } else { 1 << (self.data_type % 4) }
    }

    /// [Reduces](Group::reduce) the numbers in `bytes`, however they are aligned.
    ///
    /// # Errors
    ///
    /// If the job fails.
    pub fn apply(self, group: &Group, bytes: &mut [u8]) -> Result<()> {
        let Self { data_type, operator } = self;
        match data_type {
            1 => floats!(f32, group, bytes, operator),
            2 => floats!(f64, group, bytes, operator),
            4 => integers!(i8, group, bytes, operator),
            5 => integers!(i16, group, bytes, operator),
            6 => integers!(i32, group, bytes, operator),
            7 => integers!(i64, group, bytes, operator),
            8 => integers!(u8, group, bytes, operator),
            9 => integers!(u16, group, bytes, operator),
            10 => integers!(u32, group, bytes, operator),
            _ => integers!(u64, group, bytes, operator),
        }
    }
}

fn reduce<T: Pod>(group: &Group, bytes: &mut [u8], combine: fn(T, T) -> T) -> Result<()> {
    let mut values: Vec<T> = bytemuck::pod_collect_to_vec(bytes);
    group.reduce(&mut values, combine)?;
    bytes.copy_from_slice(&bytemuck::cast_slice(&values)[..bytes.len()]);
    Ok(())
}

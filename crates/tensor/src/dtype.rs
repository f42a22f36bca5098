//! Element types, and how they combine.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::atomic::{AtomicU8, Ordering};

use tensorwood_base::{Error, Result, bail, ensure, error};

/// The type of a tensor's elements.
///
/// Halves are computed in `f32` and rounded back. `U16`, `U32` and `U64` are for storage: they
/// can be cast, copied, indexed and compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each is the Rust type of that name")]
pub enum DType {
    Bool,
    U8,
    I8,
    I16,
    I32,
    I64,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    /// Any bytes, which are usually UTF-8. See [`Tensor::from_strings`](crate::Tensor::from_strings).
    String,
}

static DEFAULT_FLOAT: AtomicU8 = AtomicU8::new(DType::F32 as u8);

impl DType {
    /// Every type, each at the position that `as usize` gives.
    pub const ALL: [Self; 14] = {
        use DType::*;
        [Bool, U8, I8, I16, I32, I64, U16, U32, U64, F16, BF16, F32, F64, String]
    };

    /// PyTorch's name for it, such as `"float32"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "uint8",
            Self::I8 => "int8",
            Self::I16 => "int16",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::U16 => "uint16",
            Self::U32 => "uint32",
            Self::U64 => "uint64",
            Self::F16 => "float16",
            Self::BF16 => "bfloat16",
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::String => "string",
        }
    }

    /// The bytes in one element.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::String => 8,
        }
    }

    /// Whether it is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether it is an integer type, which `Bool` is not.
    #[inline]
    pub const fn is_integer(self) -> bool {
        self.category() == 1
    }

    /// Whether it holds negative numbers.
    pub const fn is_signed(self) -> bool {
        !matches!(self, Self::Bool | Self::U8 | Self::U16 | Self::U32 | Self::U64 | Self::String)
    }

    /// 0 for `Bool`, 1 for integers, 2 for floats and 3 for strings.
    #[inline]
    pub const fn category(self) -> u8 {
        match self {
            Self::Bool => 0,
            Self::String => 3,
            _ if self.is_float() => 2,
            _ => 1,
        }
    }

    /// Whether a result of this type may be written into a tensor of type `target`.
    #[inline]
    pub const fn can_cast_to(self, target: Self) -> bool {
        self.category() <= target.category() && (self.category() == 3) == (target.category() == 3)
    }

    /// The smallest type that stands for both.
    ///
    /// # Errors
    ///
    /// If a storage-only type meets another that is not a float.
    #[inline]
    pub fn promote(self, other: Self) -> Result<Self> {
        use DType::*;
        Ok(match (self, other) {
            _ if self == other => self,
            (String, _) | (_, String) => bail!(Type: "cannot combine {self} with {other}"),
            (F16, BF16) | (BF16, F16) => F32,
            (U8, I8) | (I8, U8) => I16,
            (U16 | U32 | U64, rest) | (rest, U16 | U32 | U64) if !rest.is_float() => {
                bail!("cannot combine {self} with {other}; convert with `.long()` first")
            }
            _ => Self::ALL[(self as usize).max(other as usize)],
        })
    }

    /// The type of new tensors of floats: `F32` unless it has been set.
    #[inline]
    pub fn default_float() -> Self {
        Self::ALL[usize::from(DEFAULT_FLOAT.load(Ordering::Relaxed))]
    }

    /// Sets [`default_float`](Self::default_float) for the whole process.
    ///
    /// # Errors
    ///
    /// If `dtype` is not a float.
    pub fn set_default_float(dtype: Self) -> Result<()> {
        ensure!(dtype.is_float(), Type: "the default dtype must be a float, not {dtype}");
        DEFAULT_FLOAT.store(dtype as u8, Ordering::Relaxed);
        Ok(())
    }

    /// Itself if it is a float, and otherwise the default float.
    #[inline]
    pub fn or_default_float(self) -> Self {
        if self.is_float() { self } else { Self::default_float() }
    }

    /// The type that it is computed in.
    #[inline]
    pub const fn working(self) -> Self {
        if matches!(self, Self::F16 | Self::BF16) { Self::F32 } else { self }
    }
}

impl FromStr for DType {
    type Err = Error;

    /// From its [`name`](Self::name).
    fn from_str(word: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.name() == word).ok_or_else(|| {
            error!("there is no dtype `{word:.40}`; try `float32`, `int64` or `string`")
        })
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

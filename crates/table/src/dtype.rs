//! The ways a number is stored, and how each is decoded.

use bytemuck::NoUninit;

/// How one value is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the plain types have Rust's names")]
pub enum DType {
    /// One byte; anything but 0 reads as 1.
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    /// C's `long double` where it takes 16 bytes: x87's format on x86, and otherwise IEEE's.
    F128,
    /// A time or a duration in 32 bits, read as seconds.
    Time32(TimeUnit),
    /// A time or a duration in 64 bits, read as seconds. `i64::MIN`, NumPy's NaT, is missing.
    Time64(TimeUnit),
    /// An `i32` to be divided by ten to the given power.
    Decimal32(i8),
    /// An `i64` to be divided by ten to the given power.
    Decimal64(i8),
    /// An `i128` to be divided by ten to the given power.
    Decimal128(i8),
    /// A 256-bit integer to be divided by ten to the given power.
    Decimal256(i8),
}

/// What a time counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum TimeUnit {
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

/// The order of a value's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    /// The least significant byte comes first.
    Little,
    /// The most significant byte comes first.
    Big,
}

impl ByteOrder {
    /// This machine's order.
    pub const NATIVE: Self = if cfg!(target_endian = "little") { Self::Little } else { Self::Big };
}

/// A Rust type that a table can hold.
pub trait Element: NoUninit + Send + Sync {
    /// How it is stored.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {
        $(impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}
elements!(bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, f32 => F32, f64 => F64);
elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64);

/// A type that values are decoded to, with a single rounding.
pub(crate) trait Decoded: Copy {
    const MISSING: Self;
    fn signed(value: i64) -> Self;
    fn unsigned(value: u64) -> Self;
    fn float(value: f64) -> Self;
}

macro_rules! decoded {
    ($($type:ty => $missing:expr),*) => {
        $(impl Decoded for $type {
            const MISSING: Self = $missing;
            #[inline(always)]
            fn signed(value: i64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn unsigned(value: u64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn float(value: f64) -> Self {
                value as Self
            }
        })*
    };
}
decoded!(f32 => f32::NAN, f64 => f64::NAN, i128 => i128::MIN);

/// Evenly spaced values, whose width only their [`DType`] knows.
pub(crate) trait Run: Copy {
    /// Fills `out` with what `decode` makes of each value's native-order bytes.
    fn map<const N: usize, T>(self, out: &mut [T], decode: impl Fn([u8; N]) -> T);
}

/// Adjacent native-order values, whose loop becomes vector code.
#[derive(Clone, Copy)]
pub(crate) struct Packed<'a>(pub &'a [u8]);

impl Run for Packed<'_> {
    #[inline(always)]
    fn map<const N: usize, T>(self, out: &mut [T], decode: impl Fn([u8; N]) -> T) {
        let values = &self.0.as_chunks().0[..out.len()];
        for (out, value) in out.iter_mut().zip(values) {
            *out = decode(*value);
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Strided<'a> {
    pub bytes: &'a [u8],
    pub start: usize,
    pub stride: isize,
    pub order: ByteOrder,
}

impl Run for Strided<'_> {
    #[inline]
    fn map<const N: usize, T>(self, out: &mut [T], decode: impl Fn([u8; N]) -> T) {
        let mut at = self.start;
        for out in out {
            let mut value = *self.bytes[at..].first_chunk::<N>().expect("layouts are checked");
            if self.order != ByteOrder::NATIVE {
                value.reverse();
            }
            *out = decode(value);
            at = at.wrapping_add_signed(self.stride);
        }
    }
}

impl DType {
    /// The type with NumPy's letter for its kind of number, and this many bytes.
    pub fn of_numpy(letter: u8, size: usize) -> Option<Self> {
        Some(match (letter, size) {
            (b'b', 1) => Self::Bool,
            (b'i', 1) => Self::I8,
            (b'i', 2) => Self::I16,
            (b'i', 4) => Self::I32,
            (b'i', 8) => Self::I64,
            (b'u', 1) => Self::U8,
            (b'u', 2) => Self::U16,
            (b'u', 4) => Self::U32,
            (b'u', 8) => Self::U64,
            (b'f', 2) => Self::F16,
            (b'f', 4) => Self::F32,
            (b'f', 8) => Self::F64,
            (b'f', 16) => Self::F128,
            _ => return None,
        })
    }

    /// The type and byte order that an array interface's `typestr` names, such as `<f4`.
    #[inline]
    pub fn of_typestr(typestr: &str) -> Option<(Self, ByteOrder)> {
        let order = match typestr.as_bytes().first()? {
            b'<' => ByteOrder::Little,
            b'>' => ByteOrder::Big,
            b'|' | b'=' => ByteOrder::NATIVE,
            _ => return None,
        };
        let size = typestr.get(2..)?.parse().ok()?;
        Some((Self::of_numpy(typestr.as_bytes()[1], size)?, order))
    }

    /// The bytes in one value.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 | Self::Time32(_) | Self::Decimal32(_) => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::Time64(_) | Self::Decimal64(_) => 8,
            Self::F128 | Self::Decimal128(_) => 16,
            Self::Decimal256(_) => 32,
        }
    }

    /// Whether this is a plain integer type.
    pub fn is_integer(self) -> bool {
        use DType::{I8, I16, I32, I64, U8, U16, U32, U64};
        matches!(self, I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64)
    }

    /// Whether `f32` holds every value of this type.
    pub(crate) fn fits_f32(self) -> bool {
        self.size() < 4 || self == Self::F32
    }

    #[inline(always)]
    pub(crate) fn decode<T: Decoded>(self, run: impl Run, out: &mut [T]) {
        macro_rules! each {
            ($type:ty, $decode:expr) => {
                run.map(out, |bytes| $decode(<$type>::from_ne_bytes(bytes).into()))
            };
        }
        let decimal = |scale: i8| {
            let power = 10f64.powi(scale.into());
            move |digits: f64| T::float(digits / power)
        };
        match self {
            Self::Bool => run.map(out, |[byte]| T::signed((byte != 0).into())),
            Self::I8 => each!(i8, T::signed),
            Self::I16 => each!(i16, T::signed),
            Self::I32 => each!(i32, T::signed),
            Self::I64 => each!(i64, T::signed),
            Self::U8 => each!(u8, T::signed),
            Self::U16 => each!(u16, T::signed),
            Self::U32 => each!(u32, T::unsigned),
            Self::U64 => each!(u64, T::unsigned),
            Self::F16 => each!(u16, |bits| T::float(widen_half(bits).into())),
            Self::F32 => each!(f32, T::float),
            Self::F64 => each!(f64, T::float),
            Self::F128 => each!(u128, |bits| T::float(narrow_long(bits))),
            Self::Time32(unit) => each!(i32, |ticks| T::float(unit.seconds(ticks))),
            Self::Time64(unit) => each!(i64, |ticks| T::float(unit.seconds(ticks))),
            Self::Decimal32(scale) => each!(i32, decimal(scale)),
            Self::Decimal64(scale) => each!(i64, |digits: i64| decimal(scale)(digits as f64)),
            Self::Decimal128(scale) => each!(i128, |digits: i128| decimal(scale)(digits as f64)),
            Self::Decimal256(scale) => run.map(out, |bytes| decimal(scale)(widen_256(bytes))),
        }
    }
}

impl TimeUnit {
    /// Whole seconds are divided out first, so that an instant reads the same in every unit.
    #[inline]
    pub(crate) fn seconds(self, ticks: i64) -> f64 {
        let part = |each: i64| (ticks / each) as f64 + (ticks % each) as f64 / each as f64;
        match self {
            _ if ticks == i64::MIN => f64::NAN,
            Self::Day => ticks as f64 * 86_400.0,
            Self::Hour => ticks as f64 * 3_600.0,
            Self::Minute => ticks as f64 * 60.0,
            Self::Second => ticks as f64,
            Self::Millisecond => part(1_000),
            Self::Microsecond => part(1_000_000),
            Self::Nanosecond => part(1_000_000_000),
        }
    }
}

#[inline(always)]
fn widen_half(bits: u32) -> f32 {
    const REBIAS: f32 = (1u128 << (127 - 15)) as f32;
    let (sign, magnitude) = ((bits & 0x8000) << 16, (bits & 0x7fff) << 13);
    let magnitude = match bits & 0x7c00 {
        0x7c00 => magnitude | f32::INFINITY.to_bits(),
        _ => (f32::from_bits(magnitude) * REBIAS).to_bits(),
    };
    f32::from_bits(sign | magnitude)
}

/// Rounds to odd, so that rounding the result to `f32` is still a single rounding.
fn narrow_long(bits: u128) -> f64 {
    // The sign and the exponent, and 112 bits of fraction.
    let (head, fraction) = if cfg!(target_arch = "x86_64") {
        ((bits >> 64) as u16, u128::from(bits as u64 & (u64::MAX >> 1)) << 49)
    } else {
        ((bits >> 112) as u16, bits & (u128::MAX >> 16))
    };
    let kept = (fraction >> 60) as u64 | u64::from(fraction << 68 != 0);
    let magnitude = match i64::from(head & 0x7fff) - 16383 + 1023 {
        _ if head & 0x7fff == 0x7fff && fraction != 0 => f64::NAN,
        ..=0 => 0.0,
        0x7ff.. => f64::INFINITY,
        exponent => f64::from_bits((exponent as u64) << 52 | kept),
    };
    if head >> 15 == 0 { magnitude } else { -magnitude }
}

fn widen_256(bytes: [u8; 32]) -> f64 {
    let [first, second]: [i128; 2] = bytemuck::cast(bytes);
    let (low, high) = match ByteOrder::NATIVE {
        ByteOrder::Little => (first, second),
        ByteOrder::Big => (second, first),
    };
    // The low half is read as signed, or a small negative number would cancel to nothing.
    (high as f64 + f64::from(low < 0)) * 2f64.powi(128) + low as f64
}

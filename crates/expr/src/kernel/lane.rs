//! The types that formulas are evaluated in.

use bytemuck::Pod;

use super::{LINE, Source};

/// A type that formulas are evaluated in.
pub trait Number: Pod + PartialOrd + From<bool> + sealed::Lines {
    /// Its name at run time.
    const LANE: Lane;
}

pub(super) mod sealed {
    pub trait Lines: Sized {
        /// As many as fill a line.
        type Line: Copy + AsRef<[Self]> + AsMut<[Self]>;
    }
}

macro_rules! lanes {
    ($($Lane:ident: $Number:ident),*) => {
        /// A [`Number`] that is chosen at run time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Lane {
            $(#[doc = concat!("`", stringify!($Number), "`")] $Lane),*
        }

        impl Lane {
            pub(crate) const COUNT: usize = [$(Self::$Lane),*].len();

            /// The bytes of a number.
            #[inline]
            pub fn size(self) -> usize {
                match self {
                    $(Self::$Lane => size_of::<$Number>()),*
                }
            }

            /// The number that is nearest to `value`, repeated to fill eight bytes.
            pub(super) fn pattern(self, value: f64) -> u64 {
                match self {
                    $(Self::$Lane => Source::pattern(value as $Number)),*
                }
            }
        }

        $(
            impl Number for $Number {
                const LANE: Lane = Lane::$Lane;
            }

            impl sealed::Lines for $Number {
                type Line = [Self; LINE / size_of::<Self>()];
            }
        )*
    };
}

lanes!(U8: u8, I32: i32, I64: i64, U64: u64, F32: f32, F64: f64);

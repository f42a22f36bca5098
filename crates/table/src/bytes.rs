//! Memory that is either borrowed or shared.

use std::ops::Deref;
use std::sync::Arc;

use bytemuck::NoUninit;

#[derive(Clone)]
pub(crate) enum Bytes<'a> {
    Borrowed(&'a [u8]),
    Shared(Arc<dyn AsRef<[u8]> + Send + Sync>),
}

impl Bytes<'_> {
    /// Takes `values` without moving them, so that they keep their alignment.
    pub fn own<T: NoUninit + Send + Sync>(values: Vec<T>) -> Self {
        struct Owner<T>(Vec<T>);
        impl<T: NoUninit> AsRef<[u8]> for Owner<T> {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }
        Self::Shared(Arc::new(Owner(values)))
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Shared(owner) => (**owner).as_ref(),
        }
    }
}

//! Files for what does not fit in memory.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread;

use bytemuck::Pod;
use tensorwood_base::{Error, ErrorKind, Result, error, interrupt, memory};

/// Arrays start on a cache line.
const ALIGNMENT: u64 = 64;

/// A file of arrays that are written once. It has no name, so no other program can change it, and
/// the system takes it back when it is dropped or the process ends, however that happens.
#[derive(Debug)]
pub struct ScratchFile {
    file: File,
    end: AtomicU64,
    folder: PathBuf,
}

/// Where an array is in a [`ScratchFile`].
#[derive(Clone, Copy, Debug)]
pub struct Extent<T> {
    /// Its first byte.
    pub start: u64,
    /// The number of its values.
    pub len: usize,
    values: PhantomData<T>,
}

impl<T> Extent<T> {
    /// The array of `len` values from byte `start`.
    pub fn new(start: u64, len: usize) -> Self {
        Self { start, len, values: PhantomData }
    }
}

impl ScratchFile {
    /// An empty file on the disk of `folder`.
    ///
    /// # Errors
    ///
    /// If no file can be made there.
    pub fn new(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder)
            .map_err(|cause| Error::io("keep pages in", folder, &cause))?;
        Ok(Self { file, end: AtomicU64::new(0), folder: folder.into() })
    }

    /// The folder that it was made in.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The open file, whose arrays never change.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Adds an array.
    ///
    /// # Errors
    ///
    /// If the disk is full, or fails.
    pub fn append<T: Pod>(&self, values: &[T]) -> Result<Extent<T>> {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};

        let bytes: &[u8] = bytemuck::cast_slice(values);
        let room = (bytes.len() as u64).next_multiple_of(ALIGNMENT);
        let start = self.end.fetch_add(room, Ordering::Relaxed);
        match self.file.write_all_at(bytes, start) {
            Ok(()) => Ok(Extent::new(start, values.len())),
            Err(cause) if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) => {
                let message = format!(
                    "the disk has no room for more pages in {}: {cause}; free some space, or keep \
                     the cache on another disk",
                    self.folder.display()
                );
                Err(Error::new(ErrorKind::Io(cause.kind()), message))
            }
            Err(cause) => Err(Error::io("write a page in", &self.folder, &cause)),
        }
    }

    /// A copy of an array.
    ///
    /// # Errors
    ///
    /// If the disk fails.
    pub fn read<T: Pod>(&self, extent: Extent<T>) -> Result<Vec<T>> {
        let mut values = memory::zeros(extent.len, "a page")?;
        let outcome = self.file.read_exact_at(bytemuck::cast_slice_mut(&mut values), extent.start);
        outcome.map(|()| values).map_err(|cause| self.unreadable(&cause))
    }

    /// The error for a failure to read.
    pub fn unreadable(&self, cause: &io::Error) -> Error {
        Error::io("read a page in", &self.folder, cause)
    }
}

/// Gives `visit` each of `count` things in turn, while another thread loads the next.
///
/// # Errors
///
/// The first of either function's, or if the call is interrupted.
pub fn read_ahead<T: Send>(
    count: usize,
    load: impl Fn(usize) -> Result<T> + Sync,
    mut visit: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    if count <= 1 {
        return (0..count).try_for_each(|index| visit(index, load(index)?));
    }
    thread::scope(|scope| {
        let ((sender, receiver), load) = (mpsc::sync_channel(0), &load);
        let read_all = move || _ = (0..count).try_for_each(|index| sender.send(load(index)));
        let reader = thread::Builder::new().name("tensorwood-reader".into());
        reader
            .spawn_scoped(scope, read_all)
            .map_err(|cause| error!("cannot read ahead: {cause}"))?;
        receiver.into_iter().enumerate().try_for_each(|(index, loaded)| {
            visit(index, loaded?)?;
            interrupt::poll()
        })
    })
}

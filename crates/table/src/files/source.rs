//! Where a file's bytes come from.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use tensorwood_base::{Error, Result, error};

const GZIP: &[u8] = b"\x1f\x8b";

/// Enough of a file to tell its format by.
const SIGNATURE_BYTES: u64 = 256;

pub(super) type Stream = Box<dyn Read + Send>;

/// Bytes that any number of threads can read from any place.
#[derive(Clone)]
pub(super) enum Stored {
    File(Arc<File>),
    Memory(Bytes),
}

pub(super) enum Source {
    Stored(Stored),
    /// It can be read only once.
    Pipe(File),
}

/// A source that is ready to be read from its start.
pub(super) struct Opened {
    /// The first bytes of `contents`.
    pub signature: Vec<u8>,
    /// Unpacked, if they were gzipped.
    pub contents: Stream,
    pub is_packed: bool,
    /// The source again, unless it is a pipe.
    pub stored: Option<Stored>,
}

impl Source {
    pub fn at(path: &Path) -> Result<Self> {
        let open = || {
            let file = File::open(path)?;
            Ok(match file.metadata()?.is_file() {
                true => Self::Stored(Stored::File(file.into())),
                false => Self::Pipe(file),
            })
        };
        open().map_err(|cause| Error::io("read", path, &cause))
    }

    pub fn open(self) -> Result<Opened> {
        let (raw, stored): (Stream, _) = match self {
            Self::Stored(stored) => (stored.read_from(0), Some(stored)),
            Self::Pipe(pipe) => (Box::new(pipe), None),
        };
        let (mut signature, mut contents) = peek(raw)?;
        let is_packed = signature.starts_with(GZIP);
        if is_packed {
            (signature, contents) = peek(Box::new(MultiGzDecoder::new(contents)))?;
        }
        Ok(Opened { signature, contents, is_packed, stored })
    }
}

impl Opened {
    /// The contents, for a format that is not read in order.
    pub fn into_stored(mut self) -> Result<Stored> {
        if let Some(stored) = self.stored.filter(|_| !self.is_packed) {
            return Ok(stored);
        }
        let mut bytes = Vec::new();
        self.contents.read_to_end(&mut bytes).map_err(unreadable)?;
        Ok(Stored::Memory(bytes.into()))
    }
}

impl Stored {
    pub fn len(&self) -> u64 {
        match self {
            Self::File(file) => file.metadata().map_or(0, |about| about.len()),
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    pub fn read_from(&self, start: u64) -> Stream {
        match self {
            Self::File(file) => Box::new(FileCursor(Arc::clone(file), start)),
            Self::Memory(bytes) => {
                let mut cursor = Cursor::new(bytes.clone());
                cursor.set_position(start);
                Box::new(cursor)
            }
        }
    }
}

/// A place in a file that, unlike the file's own, is not shared.
struct FileCursor(Arc<File>, u64);

impl Read for FileCursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(out, self.1).inspect(|&count| self.1 += count as u64)
    }
}

fn peek(mut stream: Stream) -> Result<(Vec<u8>, Stream)> {
    let mut start = Vec::new();
    stream.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut start).map_err(unreadable)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(stream))))
}

pub(super) fn unreadable(cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(_) => Error::io("read", Path::new("it"), &cause),
        None => error!("the gzip data is damaged: {cause}"),
    }
}

//! Replacing a file without ever leaving half of one.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Gives `path` the contents that `write` produces, all at once or not at all.
///
/// The file keeps its permissions, and a symbolic link keeps pointing at it. A device or a pipe
/// cannot be replaced, so it is written to.
///
/// # Errors
///
/// If writing fails. The old file is then untouched, and nothing is left beside it.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write_beside(path, write).map_err(|cause| Error::io("write", path, &cause))
}

fn write_beside(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let fill = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered).and_then(|()| buffered.flush())
    };
    let old = match fs::metadata(path) {
        Ok(old) if !old.is_file() => return fill(&File::create(path)?),
        // Renaming would get past a write-protected file, so ask for it as a writer would.
        Ok(old) => File::options().write(true).open(path).map(|_| Some(old))?,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
        Err(cause) => return Err(cause),
    };
    // A link may lead to a file that is yet to be made. A loop of them has failed above.
    let mut target = std::path::absolute(path)?;
    while let Ok(next) = fs::read_link(&target) {
        target.pop();
        target.push(next);
    }
    let folder = target.parent().map(PathBuf::from).unwrap_or_default();
    // Opened like any new file, so that the umask decides its permissions.
    let new = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    if let Some(old) = &old {
        new.as_file().set_permissions(old.permissions())?;
    }
    fill(new.as_file())?;
    // A power cut must not lose the old file along with the new. This takes longer than writing.
    if old.is_some() {
        new.as_file().sync_all()?;
    }
    new.persist(target)?;
    Ok(())
}

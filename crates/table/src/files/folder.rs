//! The files that a folder stands for.

use std::path::{Path, PathBuf};
use std::{fs, io};

use hashbrown::HashSet;
use tensorwood_base::{Error, Result, ensure};

/// The file at `path`, or the files in and below that folder in the order of their names. Empty
/// ones are left out, and so is all whose name starts with `.` or `_`.
///
/// # Errors
///
/// If a folder cannot be read, holds no file, or holds a copy such as `a.csv.gz` or `a.csv~`.
pub fn list(path: &Path) -> Result<Vec<PathBuf>> {
    fn walk(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.retain(|entry| !matches!(entry.file_name().as_encoded_bytes(), [b'.' | b'_', ..]));
        entries.sort_by_key(fs::DirEntry::file_name);
        for path in entries.iter().map(fs::DirEntry::path) {
            match fs::metadata(&path)? {
                about if about.is_dir() => walk(&path, files)?,
                about => files.extend((about.len() > 0).then_some(path)),
            }
        }
        Ok(())
    }

    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    walk(path, &mut files).map_err(|cause| Error::io("read", path, &cause))?;
    ensure!(!files.is_empty(), "the folder {} has no file to read", path.display());
    let all: HashSet<_> = files.iter().cloned().collect();
    for copy in &files {
        let original = match copy.to_str().and_then(|name| name.strip_suffix('~')) {
            Some(name) => name.into(),
            None => copy.with_extension(""),
        };
        ensure!(
            original.extension().is_none() || !all.contains(&original),
            "{} looks like a copy of {}, whose rows would count twice; move it out, or rename it",
            copy.display(),
            original.display()
        );
    }
    Ok(files)
}

//! Where results and remarks go.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use tensorwood::table::files;
use tensorwood::{Error, Result, bail, ensure, file};

/// Tells the user something on standard error. A file's text cannot steer the terminal through it.
pub fn note(message: impl Display) {
    let message = message.to_string().replace(char::is_control, " ");
    // A closed standard error must not fail the command.
    let _ = writeln!(io::stderr(), "{message}");
}

/// Refuses, before any work is done, an `output` that cannot be written or is one of `inputs`.
pub fn check<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let shown = output.display();
    // Comparing opens both files, which a pipe would notice.
    let is_output = |input: &PathBuf| {
        output.is_file()
            && input.is_file()
            && same_file::is_same_file(input, output).unwrap_or(false)
    };
    let mut files = inputs.into_iter().flat_map(|input| files::list(input).unwrap_or_default());
    if let Some(input) = files.find(is_output) {
        bail!(
            "writing {shown} would overwrite the input {}; give -o another name",
            input.display()
        );
    }
    ensure!(!output.is_dir(), "cannot write {shown}: it is a folder; give -o a file's name");
    let folder = folder_of(output);
    ensure!(folder.is_dir(), "cannot write {shown}: there is no folder {}", folder.display());
    draft_of(output).map(drop)
}

/// The folder that holds the file at `path`, or would.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A nameless file on the disk of `path`, which a command that is stopped does not leave behind.
/// A device or a pipe needs none.
fn draft_of(path: &Path) -> Result<Option<File>> {
    let make = || match fs::metadata(path) {
        Ok(about) if !about.is_file() => Ok(None),
        Ok(_) => {
            File::options().write(true).open(path)?;
            tempfile::tempfile_in(folder_of(&path.canonicalize()?)).map(Some)
        }
        Err(_) => tempfile::tempfile_in(folder_of(path)).map(Some),
    };
    make().map_err(|cause| Error::io("write", path, &cause))
}

/// The place for a command's results.
pub struct Sink<'a> {
    out: &'a mut dyn Write,
    /// Kept apart from the errors of the work, which come to be blamed on its input.
    failure: Option<io::Error>,
}

impl Sink<'_> {
    pub fn put(&mut self, text: impl AsRef<[u8]>) -> Result<()> {
        self.failure = self.out.write_all(text.as_ref()).err();
        ensure!(self.failure.is_none(), "the results cannot be written");
        Ok(())
    }
}

/// Sends what `fill` gives to the file at `path`, all at once or not at all, or else as it comes to
/// standard output, whose reader may leave at any time.
pub fn write(path: Option<&Path>, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<()> {
    let shown = path.unwrap_or(Path::new("standard output"));
    let failed = |cause: io::Error| Error::io("write", shown, &cause);
    let pour = |out: &mut dyn Write| {
        let mut sink = Sink { out, failure: None };
        let outcome = fill(&mut sink);
        match sink.failure.or_else(|| sink.out.flush().err()) {
            Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            Some(cause) => Err(failed(cause)),
            None => outcome,
        }
    };
    let Some(path) = path else { return pour(&mut io::stdout().lock()) };
    let Some(mut draft) = draft_of(path)? else {
        return pour(&mut File::create(path).map_err(failed)?);
    };
    pour(&mut draft)?;
    file::replace(path, |out| {
        draft.rewind()?;
        io::copy(&mut BufReader::with_capacity(1 << 18, draft), out).map(drop)
    })
}

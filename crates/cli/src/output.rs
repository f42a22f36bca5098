//! Where results and remarks go.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tensorwood::table::files;
use tensorwood::{Error, Result, file};

use crate::refusal;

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
        return Err(refusal(format!(
            "writing {shown} would overwrite the input {}; give -o another name",
            input.display()
        )));
    }
    if output.is_dir() {
        return Err(refusal(format!(
            "cannot write {shown}: it is a folder; give -o a file's name"
        )));
    }
    match output.parent() {
        Some(folder) if !folder.as_os_str().is_empty() && !folder.is_dir() => {
            Err(refusal(format!("cannot write {shown}: there is no folder {}", folder.display())))
        }
        _ => Ok(()),
    }
}

/// Writes to the file at `path`, or else to standard output, whose reader may leave at any time.
pub fn write(
    path: Option<&Path>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    if let Some(path) = path {
        return file::replace(path, fill);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    match fill(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::io("write", Path::new("standard output"), &cause))
        }
        _ => Ok(()),
    }
}

/// `text` as one CSV cell that a spreadsheet will not run as a formula.
pub fn cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@'])
        && text.len() > 1
        && !text.parse::<f64>().is_ok_and(f64::is_finite);
    let text: Cow<str> = if is_formula { format!("'{text}").into() } else { text.into() };
    // Some spreadsheets split at semicolons and tabs too.
    let is_plain = !text.is_empty()
        && text.trim() == text
        && !text.contains([',', ';', '\t', '"', '\r', '\n']);
    if is_plain { text.into_owned() } else { format!("\"{}\"", text.replace('"', "\"\"")) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text() {
        for (text, cell) in [
            ("Adelie", "Adelie"),
            ("-1", "-1"),
            ("+", "+"),
            ("a,\"b\"", "\"a,\"\"b\"\"\""),
            ("=1+1", "'=1+1"),
            ("\t@SUM(A1)", "\"'\t@SUM(A1)\""),
            ("a;=1+1", "\"a;=1+1\""),
        ] {
            assert_eq!(super::cell(text), cell);
        }
    }
}

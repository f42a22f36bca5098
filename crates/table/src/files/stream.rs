//! Reading a file, or a folder of files, a piece at a time.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use hashbrown::{HashMap, HashSet};
use tensorwood_base::warning::{capture, warn};
use tensorwood_base::{Cpu, Error, Result, bail, ensure, error};

use super::{Data, GZIP, Request, csv, is_parquet, libsvm, parquet, parse};
use crate::join::join_parts;
use crate::{Chunks, Column};

/// Text is read about this many bytes at a time.
const PIECE_BYTES: usize = 1 << 24;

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

/// Gives `visit` the rows at `path` a piece at a time, in order. Each piece has categories of its
/// own. LIBSVM files, and text that is not in UTF-8, come whole.
///
/// # Errors
///
/// Those of `visit`, or as [`read`](super::read).
pub fn for_each_piece(
    path: &Path,
    request: &Request,
    cpu: Cpu,
    mut visit: impl FnMut(Data) -> Result<()>,
) -> Result<()> {
    let files = list(path)?;
    let mut folders = files.iter().filter_map(|file| file.parent()?.strip_prefix(path).ok());
    if let Some(folder) = folders.find(|folder| folder.to_string_lossy().contains('=')) {
        warn(format!(
            "the names of folders, such as `{}`, do not become columns",
            folder.display()
        ));
    }
    let mut reader = Reader {
        request,
        categorical: request.categorical.into(),
        tallies: BTreeMap::new(),
        cpu,
        visit: &mut visit,
    };
    let read = |file: &PathBuf| reader.read_file(file);
    let (outcome, warnings) = capture(|| files.iter().try_for_each(read));
    // Every piece may give the same warning about another line.
    let mut seen = HashSet::new();
    let gist = |text: &String| {
        text.trim_start_matches("line ").trim_start_matches(char::is_numeric).to_owned()
    };
    warnings.into_iter().filter(|warning| seen.insert(gist(warning))).for_each(warn);
    outcome?;
    reader.check_tallies().map_err(|error| error.context(path.display()))
}

/// As [`read`](super::read), for a table that need not fit in memory: its features go to `chunks`.
///
/// # Errors
///
/// As [`read`](super::read) and [`Chunks::push`].
pub fn read_chunks(
    path: &Path,
    request: &Request,
    cpu: Cpu,
    mut chunks: Chunks,
) -> Result<Data<Chunks>> {
    fn extend<T>(all: &mut Option<Vec<T>>, more: Option<impl IntoIterator<Item = T>>) {
        more.into_iter().for_each(|more| all.get_or_insert_default().extend(more));
    }

    let (mut labels, mut weights, mut queries, mut upper_bounds) = (None, None, None, None);
    let mut numbers = HashMap::new();
    for_each_piece(path, request, cpu, |mut piece| {
        chunks.push(cpu, &piece.table)?;
        if let Some((ids, names)) = piece.queries.as_mut().zip(piece.query_names) {
            let mut number = |name: String| {
                let next = numbers.len() as u64;
                *numbers.entry(name).or_insert(next)
            };
            let own = Vec::from_iter(names.iter().map(|name| number(name.to_string())));
            ids.iter_mut().for_each(|id| *id = own[*id as usize]);
        }
        extend(&mut labels, piece.label.map(|label| [label]));
        extend(&mut weights, piece.weights);
        extend(&mut queries, piece.queries);
        extend(&mut upper_bounds, piece.upper_bounds);
        Ok(())
    })?;
    let (rows, in_path) = (chunks.rows(), |error: Error| error.context(path.display()));
    let label = labels.map(join_labels).transpose().map_err(in_path)?;
    let counts = [
        weights.as_ref().map(Vec::len),
        queries.as_ref().map(Vec::len),
        label.as_ref().map(Column::rows),
    ];
    if counts.into_iter().flatten().any(|count| count != rows) {
        return Err(in_path(error!("only some of its files have labels, weights or queries")));
    }
    Ok(Data {
        table: chunks,
        label,
        weights,
        queries,
        upper_bounds,
        query_names: None,
        tallies: Vec::new(),
    })
}

fn join_labels(mut parts: Vec<Column<'static>>) -> Result<Column<'static>> {
    if parts.iter().any(|part| part.rows() > 0) {
        parts.retain(|part| part.rows() > 0);
    }
    ensure!(
        parts.iter().all(|part| part.categories().is_some() == parts[0].categories().is_some()),
        "the labels are numbers in some rows and text in others; correct them, or declare the \
         column categorical"
    );
    join_parts(parts)
}

/// What reading one piece passes on to the next.
pub(super) struct Reader<'a> {
    request: &'a Request<'a>,
    /// A column that has held text goes on holding categories, even if these look like numbers.
    categorical: Vec<String>,
    tallies: BTreeMap<String, csv::Tally>,
    pub cpu: Cpu,
    visit: &'a mut dyn FnMut(Data) -> Result<()>,
}

impl<'a> Reader<'a> {
    /// What the caller asked for.
    pub fn request(&self) -> &'a Request<'a> {
        self.request
    }

    /// Passes on the piece that `read` gives.
    pub fn take(&mut self, read: impl FnOnce(&Request) -> Result<Data>) -> Result<()> {
        let data = read(&Request { categorical: &self.categorical, ..*self.request })?;
        let names = data.table.names().unwrap_or_default().iter().map(String::as_str).enumerate();
        let features = names.filter_map(|(at, name)| data.table.dictionary(at).and(Some(name)));
        let label = self
            .request
            .label
            .filter(|_| data.label.as_ref().is_some_and(|l| l.categories().is_some()));
        let known: HashSet<_> = self.categorical.iter().cloned().collect();
        self.categorical
            .extend(features.chain(label).filter(|name| !known.contains(*name)).map(String::from));
        for (name, tally) in &data.tallies {
            self.tallies.entry(name.clone()).or_default().add(*tally);
        }
        (self.visit)(data)
    }

    /// Refuses a column whose pieces each made sense, but do not together.
    fn check_tallies(&self) -> Result<()> {
        let Request { categorical, query, .. } = self.request;
        let is_guessed = |name: &String| !categorical.contains(name) && *query != Some(name);
        for (name, tally) in &self.tallies {
            if let Some(fault) = tally.misfit().filter(|_| is_guessed(name)) {
                bail!(
                    "column `{name}` has {fault}; correct it, or declare it categorical or ignored"
                );
            }
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path) -> Result<()> {
        let file = File::open(path).map_err(|cause| Error::io("read", path, &cause))?;
        let mut source = BufReader::new(&file);
        let start = source.fill_buf().map_err(|cause| Error::io("read", path, &cause))?;
        let outcome = if is_parquet(start) && path.is_file() {
            parquet::stream(&file, self)
        } else if start.starts_with(GZIP) {
            self.read_text(&mut MultiGzDecoder::new(source))
        } else {
            self.read_text(&mut source)
        };
        outcome.map_err(|error| error.context(path.display()))
    }

    fn read_text(&mut self, source: &mut dyn Read) -> Result<()> {
        let mut fill = |bytes: &mut Vec<u8>, most: usize| {
            let count = source.take(most as u64).read_to_end(bytes);
            count.map(|count| count < most).map_err(|cause| error!("cannot read it: {cause}"))
        };
        let mut bytes = Vec::new();
        let is_short = fill(&mut bytes, PIECE_BYTES)?;
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(PIECE_BYTES / 16)]);
        if is_short || start.contains('\0') || libsvm::recognises(&start) {
            fill(&mut bytes, usize::MAX)?;
            let cpu = self.cpu;
            return self.take(|request| parse(bytes, request, cpu));
        }
        csv::stream(bytes, &mut |bytes| fill(bytes, PIECE_BYTES), self)
    }
}

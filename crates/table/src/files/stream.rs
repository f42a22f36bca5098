//! Reading a file, or a folder of files, a piece at a time.

use std::path::Path;

use hashbrown::{HashMap, HashSet};
use tensorwood_base::warning::{capture, warn};
use tensorwood_base::{Cpu, Error, Result, ensure, error};

use super::history::History;
use super::reader::Reader;
use super::{Data, Places, Request, list};
use crate::join::join_parts;
use crate::{Chunks, Column};

/// A piece has about this many bytes of text, or of numbers.
const PIECE_BYTES: usize = 1 << 24;

/// Gives `visit` the rows at `path` a piece at a time, in order. Each piece has categories of its
/// own.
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
    let (piece_bytes, history) = (Some(PIECE_BYTES), History::default());
    let mut reader = Reader { request, cpu, piece_bytes, history, visit: &mut visit };
    let (outcome, warnings) = capture(|| files.iter().try_for_each(|file| reader.read_file(file)));
    // Every piece may give the same warning about another line.
    let mut seen = HashSet::new();
    let gist = |text: &String| {
        text.trim_start_matches("line ").trim_start_matches(char::is_numeric).to_owned()
    };
    warnings.into_iter().filter(|warning| seen.insert(gist(warning))).for_each(warn);
    outcome?;
    reader.history.check().map_err(|error| error.context(path.display()))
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
    let (mut numbers, mut further) = (HashMap::new(), vec![Vec::new(); request.further.len()]);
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
        // A copy, since the column shares its memory with all the others of its piece.
        extend(&mut labels, piece.label.map(|label| [label.to_exact()]));
        extend(&mut weights, piece.weights);
        extend(&mut queries, piece.queries);
        extend(&mut upper_bounds, piece.upper_bounds);
        further.iter_mut().zip(piece.further).for_each(|(all, more)| all.extend(more));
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
        return Err(in_path(error!("only some of its rows have labels, weights or queries")));
    }
    Ok(Data {
        label,
        weights,
        queries,
        upper_bounds,
        further,
        ..Data::new(chunks, Places::rows_from(0))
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

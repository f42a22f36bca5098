//! Deciding whether a table is read into memory.

use std::fs;
use std::path::Path;

use tensorwood::Result;
use tensorwood::table::files;

/// Reading and training take up to about this many times the bytes of text, or of a packed file.
const GROWTH_OF_TEXT: u64 = 8;
const GROWTH_OF_PACKED: u64 = 64;

/// What is taken to be free where the system does not tell.
const USUAL_ROOM: u64 = 4 << 30;

/// Whether the file or the folder at `path` is sure to fit.
pub fn fits(path: &Path) -> Result<bool> {
    let need = |file: &Path| {
        let is_text = file.extension().is_some_and(|end| end == "csv" || end == "tsv");
        let size = fs::metadata(file).map_or(0, |about| about.len());
        size.saturating_mul(if is_text { GROWTH_OF_TEXT } else { GROWTH_OF_PACKED })
    };
    Ok(files::list(path)?.iter().map(|file| need(file)).fold(0, u64::saturating_add) <= room())
}

/// The least of the free memory, the container's limit and the process's.
fn room() -> u64 {
    let limits = [
        ("/proc/meminfo", "MemAvailable:", 1024),
        ("/sys/fs/cgroup/memory.max", "", 1),
        ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", 1),
        ("/proc/self/limits", "Max data size", 1),
        ("/proc/self/limits", "Max address space", 1),
    ];
    let read = |(file, label, unit): (&str, &str, u64)| {
        let text = fs::read_to_string(file).ok()?;
        let number: u64 = text.split_once(label)?.1.split_whitespace().next()?.parse().ok()?;
        Some(number.saturating_mul(unit))
    };
    limits.into_iter().filter_map(read).min().unwrap_or(USUAL_ROOM)
}

//! Replacing files.

use std::fs;
use std::io::{self, ErrorKind as Io};
use std::path::Path;

use tensorwood_base::{ErrorKind, Result, file};

fn put(path: &Path, text: &str) -> Result<()> {
    file::replace(path, |file| file.write_all(text.as_bytes()))
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    put(&path, "old").unwrap();
    let failure = file::replace(&path, |file| {
        file.write_all(&[0; 100_000])?;
        Err(io::Error::from(Io::StorageFull))
    });
    assert_eq!(failure.unwrap_err().kind(), ErrorKind::Io(Io::StorageFull));
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn errors_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().join("absent/model"), folder.path().into()] {
        assert!(put(&path, "new").unwrap_err().to_string().contains(path.to_str().unwrap()));
    }
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
    use std::process::Command;
    use std::thread;

    use super::*;

    #[test]
    fn permissions_are_kept_and_respected() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model");
        put(&path, "old").unwrap();
        for mode in [0o640, 0o400] {
            fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
            // The superuser may write anywhere.
            let is_writable = fs::File::options().write(true).open(&path).is_ok();
            assert_eq!(put(&path, "new").is_ok(), is_writable);
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, mode);
        }
    }

    #[test]
    fn a_link_is_followed_even_to_a_new_file() {
        let folder = tempfile::tempdir().unwrap();
        let [link, target, circle] =
            ["latest", "v1", "circle"].map(|name| folder.path().join(name));
        symlink("v1", &link).unwrap();
        for text in ["first", "second"] {
            put(&link, text).unwrap();
            assert!(link.is_symlink());
            assert_eq!(fs::read_to_string(&target).unwrap(), text);
        }
        symlink("circle", &circle).unwrap();
        assert!(put(&circle, "new").is_err());
    }

    #[test]
    fn a_pipe_is_written_to() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        thread::scope(|scope| {
            scope.spawn(|| put(&pipe, "through").unwrap());
            assert_eq!(fs::read_to_string(&pipe).unwrap(), "through");
        });
        assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
    }
}

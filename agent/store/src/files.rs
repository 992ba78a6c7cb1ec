//! Small file-system helpers.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

/// Makes a folder that only its user can enter.
pub fn private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Removes whatever is there, also folders that a script has made read-only. Follows no link.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
            fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
            fs::remove_dir(path)
        }),
        _ => fs::remove_file(path),
    }
}

/// Removes `relative` below `root`, unless the way there leads through a link.
pub fn remove_below(root: &Path, relative: &Path) -> io::Result<()> {
    if is_below(root, relative) {
        remove(&root.join(relative))
    } else {
        Ok(())
    }
}

/// Whether `relative` stays below `root`, with no link on the way.
pub fn is_below(root: &Path, relative: &Path) -> bool {
    let folders = relative
        .ancestors()
        .skip(1)
        .filter(|folder| !folder.as_os_str().is_empty());
    is_plain(relative) && !folders.into_iter().any(|folder| root.join(folder).is_symlink())
}

/// Whether the path is relative and has no `..`.
pub fn is_plain(path: &Path) -> bool {
    !path.as_os_str().is_empty() && path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// Whether the text is safe as one file name.
pub fn is_name(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Replaces a file at once, with mode 0600.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}

/// The room that a folder takes on disk.
pub fn size(path: &Path) -> u64 {
    WalkDir::new(path)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.metadata().ok())
        .map(|meta| meta.blocks() * 512)
        .sum()
}

/// The paths in a folder; none if it does not exist.
pub fn list(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// Those of a folder's entries whose names start so.
pub fn list_starting(folder: &Path, prefix: &str) -> impl Iterator<Item = PathBuf> {
    let starts = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(prefix.as_bytes());
    list(folder)
        .into_iter()
        .filter(move |path| path.file_name().is_some_and(starts))
}

/// Opens a file to lock, making it if need be.
pub fn lock_file(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
}

/// An exclusive lock that lasts as long as the file is open; None if someone holds it.
pub fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = lock_file(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

/// Whether a command's failure is better explained by a full disk. A tool that fails on one often deletes
/// what it wrote, so its complaint counts while little room is left.
pub fn is_full(free: u64, total: u64, complained: bool) -> bool {
    free < if complained {
        1 << 30
    } else {
        (total / 100).min(4 << 20)
    }
}

pub fn is_disk_full(path: &Path, complained: bool) -> bool {
    nix::sys::statvfs::statvfs(path).is_ok_and(|disk| {
        let (free, total) = (
            disk.blocks_available() * disk.fragment_size(),
            disk.blocks() * disk.fragment_size(),
        );
        is_full(free, total, complained) || (disk.files() > 0 && disk.files_available() == 0)
    })
}

/// A private folder whose path leaves room for a socket's name.
pub fn socket_dir() -> io::Result<tempfile::TempDir> {
    let usual = std::env::temp_dir();
    let parent = if usual.as_os_str().len() < 32 && usual.is_dir() {
        usual
    } else {
        "/tmp".into()
    };
    tempfile::Builder::new()
        .prefix("polysect-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(parent)
}

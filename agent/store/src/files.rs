//! Careful use of files: removing, replacing, listing and locking them, and noticing a full disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

/// A socket's whole path must fit in about 100 bytes, and ssh's names are long.
const MAX_SOCKET_PARENT_BYTES: usize = 31;

/// Makes a folder that only its user can enter.
pub fn private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Removes whatever is there, including folders that a script has made read-only. It does not follow links.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| remove_read_only(path)),
        _ => fs::remove_file(path),
    }
}

fn remove_read_only(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    let removals: Vec<_> = fs::read_dir(folder)?.map(|entry| remove(&entry?.path())).collect();
    removals.into_iter().collect::<io::Result<()>>()?;
    fs::remove_dir(folder)
}

/// Frees the path. What only root can remove, as after a build in a container, is moved beside it.
pub fn clear_away(path: &Path) -> io::Result<()> {
    match remove(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let beside = path.parent().unwrap_or(Path::new("."));
            let rest = tempfile::Builder::new()
                .prefix("root-owned-")
                .tempdir_in(beside)?
                .keep();
            tracing::warn!(
                "some files can be removed only by root; they are now in {}",
                rest.display()
            );
            fs::rename(path, rest)
        }
        removed => removed,
    }
}

/// Removes as much as it may, and warns of the rest.
pub fn remove_or_warn(path: &Path) {
    if let Err(error) = remove(path) {
        tracing::warn!("{} could not be removed: {error}", path.display());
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
    let mut folders = relative
        .ancestors()
        .skip(1)
        .filter(|folder| !folder.as_os_str().is_empty());
    is_plain(relative) && !folders.any(|folder| root.join(folder).is_symlink())
}

/// Whether the path is a folder, and not a link to one.
pub fn is_real_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|meta| meta.is_dir())
}

/// Whether the path is relative and has no `..`.
pub fn is_plain(path: &Path) -> bool {
    !path.as_os_str().is_empty() && path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// Whether the text is safe as one file name.
pub fn is_name(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Replaces a file atomically, with mode 0600.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}

/// Copies a file with its mode and date, or a link, over whatever file is there. It shares the data where it can.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let original = fs::symlink_metadata(from)?;
    if fs::symlink_metadata(to).is_ok() {
        fs::remove_file(to)?;
    }
    if original.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(from)?, to);
    }
    fs::copy(from, to)?;
    File::open(to)?.set_modified(original.modified()?)
}

/// The disk space that a folder takes, in bytes.
pub fn size(path: &Path) -> u64 {
    WalkDir::new(path)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.metadata().ok())
        .map(|meta| meta.blocks() * 512)
        .sum()
}

/// The paths in a folder, sorted; none if it does not exist.
pub fn list(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The paths in a folder whose names start with `prefix`.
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

/// Whether so few bytes are free that a full disk explains a command's failure. `complained` is whether the command
/// said so itself. More may then be free, since a tool that hits a full disk often deletes what it wrote.
pub fn is_full(free: u64, total: u64, complained: bool) -> bool {
    let threshold = if complained {
        1 << 30
    } else {
        (total / 100).min(4 << 20)
    };
    free < threshold
}

/// Like [`is_full`], for the disk that holds `path`. A disk with no free inodes is full too.
pub fn is_disk_full(path: &Path, complained: bool) -> bool {
    let Ok(disk) = nix::sys::statvfs::statvfs(path) else {
        return false;
    };
    let free = disk.blocks_available() * disk.fragment_size();
    let total = disk.blocks() * disk.fragment_size();
    let out_of_inodes = disk.files() > 0 && disk.files_available() == 0;
    is_full(free, total, complained) || out_of_inodes
}

/// Whether other machines may mount the file system that holds `path`.
pub fn is_on_network(path: &Path) -> bool {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    path.canonicalize().is_ok_and(|path| is_network_mount(&mounts, &path))
}

fn is_network_mount(mounts: &str, path: &Path) -> bool {
    const KINDS: [&str; 9] = [
        "nfs",
        "nfs4",
        "cifs",
        "smb3",
        "lustre",
        "gpfs",
        "beegfs",
        "ceph",
        "fuse.sshfs",
    ];
    let holding = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        fields
            .next()
            .filter(|folder| path.starts_with(folder))
            .zip(fields.next())
    });
    let innermost = holding.max_by_key(|(folder, _)| folder.len());
    innermost.is_some_and(|(_, kind)| KINDS.contains(&kind))
}

#[test]
fn the_innermost_mount_tells_whether_a_path_is_on_the_network() {
    let mounts = "disk / ext4 rw 0 0\nhub:/home /home nfs4 rw 0 0\nother /home/me/scratch xfs rw 0 0\n";
    let paths = ["/home/me/state", "/home/me/scratch/state", "/homework"];
    assert_eq!(
        paths.map(|path| is_network_mount(mounts, Path::new(path))),
        [true, false, false]
    );
}

/// A private folder whose path leaves room for a socket's name.
pub fn socket_dir() -> io::Result<tempfile::TempDir> {
    let usual = std::env::temp_dir();
    let parent = if usual.as_os_str().len() <= MAX_SOCKET_PARENT_BYTES && usual.is_dir() {
        usual
    } else {
        "/tmp".into()
    };
    tempfile::Builder::new()
        .prefix("polysect-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(parent)
}

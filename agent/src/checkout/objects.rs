//! Gives a checkout its own links to the objects that it borrows, as `git clone` of a local path does.
//! Then git also works in a container that sees only the checkout.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use polysect_store::files;

/// A larger object folder that cannot be linked stays borrowed.
const MOST_BYTES_COPIED: u64 = 512 << 20;
/// git's own limit.
const DEEPEST_ALTERNATE: usize = 5;

/// The object folder, and those that it borrows from.
pub fn with_alternates(objects: &Path) -> Vec<PathBuf> {
    let mut folders = vec![objects.to_owned()];
    let mut read = 0;
    for _ in 0..DEEPEST_ALTERNATE {
        let borrowed: Vec<PathBuf> = folders[read..].iter().flat_map(|folder| alternates(folder)).collect();
        read = folders.len();
        folders.extend(borrowed);
    }
    folders
}

fn alternates(objects: &Path) -> Vec<PathBuf> {
    let listing = fs::read(objects.join("info/alternates")).unwrap_or_default();
    let lines = listing.split(|&byte| byte == b'\n');
    let paths = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#"));
    paths.map(|line| objects.join(OsStr::from_bytes(line))).collect()
}

/// Adds the packs and loose objects of `from` that `to` lacks.
pub fn link(from: &Path, to: &Path) -> io::Result<()> {
    let may_copy = LazyCell::new(|| files::size(from) <= MOST_BYTES_COPIED);
    for folder in files::list(from) {
        let name = folder.file_name().unwrap_or_default();
        if name != "pack" && name.len() != 2 {
            continue;
        }
        let own_folder = to.join(name);
        fs::create_dir_all(&own_folder)?;
        for file in files::list(&folder).iter().filter(|file| holds_objects(file)) {
            let own = own_folder.join(file.file_name().unwrap_or_default());
            // git may repack meanwhile. What is missed here is still borrowed.
            if !own.exists() && fs::hard_link(file, &own).is_err() && *may_copy && copy(file, &own).is_err() {
                tracing::debug!("{} stays borrowed", file.display());
            }
        }
    }
    Ok(())
}

fn holds_objects(file: &Path) -> bool {
    match file.extension() {
        Some(ending) => ["pack", "idx", "promisor"].map(OsStr::new).contains(&ending),
        None => (file.file_name()).is_some_and(|name| name.as_bytes().iter().all(u8::is_ascii_hexdigit)),
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let partial = tempfile::NamedTempFile::new_in(to.parent().expect("a file lies in a folder"))?;
    fs::copy(from, &partial)?;
    Ok(partial.persist(to).map(drop)?)
}

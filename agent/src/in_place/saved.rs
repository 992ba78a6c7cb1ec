//! Copies of the user's files, taken before anything may overwrite them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use polysect_store::files;
use walkdir::WalkDir;

/// A folder of copies, each at its path from the checkout's root.
pub struct Saved {
    pub root: PathBuf,
    pub folder: PathBuf,
}

impl Saved {
    pub fn has(&self, path: &Path) -> bool {
        is_file_below(&self.folder, path)
    }

    /// Does nothing if there is no such file, or an earlier copy of it.
    pub fn add(&self, path: &Path) -> io::Result<()> {
        if !is_file_below(&self.root, path) || obstacle(&self.folder, path).is_some() {
            return Ok(());
        }
        // A copy that was cut short must never pass for a whole one.
        let partial = with_folders(self.folder.with_extension("partial"))?;
        files::copy(&self.root.join(path), &partial).map_err(naming(path))?;
        fs::rename(partial, with_folders(self.folder.join(path))?)
    }

    /// What stands in the file's way in the checkout.
    pub fn obstacle<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        obstacle(&self.root, path)
    }

    pub fn paths(&self) -> io::Result<Vec<PathBuf>> {
        list(&self.folder, Path::new(""))
    }

    /// Whether the checkout's file is the same as its copy.
    pub fn is_unchanged(&self, path: &Path) -> bool {
        self.has(path) && files::is_below(&self.root, path) && are_same(&self.root.join(path), &self.folder.join(path))
    }

    /// The file gets its old date too.
    pub fn restore(&self, path: &Path) -> io::Result<()> {
        files::copy(&self.folder.join(path), &with_folders(self.root.join(path))?).map_err(naming(path))
    }
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Whatever is at `path`, or a file or link where one of its folders would be.
pub fn obstacle<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    let file_above = path
        .ancestors()
        .skip(1)
        .filter(|above| is_file(&root.join(above)))
        .last();
    file_above.or(root.join(path).symlink_metadata().ok().map(|_| path))
}

/// Whether it is a file, with no link on the way there.
pub fn is_file_below(root: &Path, path: &Path) -> bool {
    files::is_below(root, path) && is_file(&root.join(path))
}

/// Whether the two have the same kind, mode and content.
pub fn are_same(a: &Path, b: &Path) -> bool {
    let (Ok(first), Ok(second)) = (a.symlink_metadata(), b.symlink_metadata()) else {
        return false;
    };
    let looks_same = first.permissions() == second.permissions() && first.len() == second.len();
    if first.is_symlink() {
        looks_same && fs::read_link(a).ok() == fs::read_link(b).ok()
    } else {
        looks_same && first.is_file() && fs::read(a).ok() == fs::read(b).ok()
    }
}

/// A link counts as a file.
pub fn is_file(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|found| found.is_file() || found.is_symlink())
}

/// The files at or below `path`, from `root`.
pub fn list(root: &Path, path: &Path) -> io::Result<Vec<PathBuf>> {
    let start = root.join(path);
    if start.symlink_metadata().is_err() {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for entry in WalkDir::new(start).follow_root_links(false) {
        let entry = entry?;
        if is_file(entry.path()) {
            found.push(entry.path().strip_prefix(root).expect("below the root").to_owned());
        }
    }
    Ok(found)
}

/// Makes the folders that lead to the file.
pub fn with_folders(file: PathBuf) -> io::Result<PathBuf> {
    fs::create_dir_all(file.parent().expect("a file lies in a folder"))?;
    Ok(file)
}

//! One checkout, locked for a step.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use polysect_store::files;

use super::contents::Contents;
use super::repository::Repository;

pub struct Checkout {
    /// Holds the tree, and our own files about it.
    folder: PathBuf,
    /// Holds the root, and any files that were carried from above the root.
    pub tree: PathBuf,
    /// The repository's top folder.
    pub root: PathBuf,
    pub contents: Contents,
    lock: File,
}

/// Locks the checkout in `folder`. Returns None if someone else holds the lock.
pub fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    files::try_lock(&folder.join("lock"))
}

impl Checkout {
    /// Makes the folder if need be. Returns None if the checkout is in use.
    pub(super) fn try_open(folder: PathBuf, root_in_tree: &Path) -> io::Result<Option<Self>> {
        fs::create_dir_all(&folder)?;
        let Some(lock) = try_lock(&folder)? else {
            return Ok(None);
        };
        let tree = fs::canonicalize(&folder)?.join("tree");
        Ok(Some(Self {
            contents: Contents::read(&folder),
            root: tree.join(root_in_tree),
            tree,
            folder,
            lock,
        }))
    }

    pub fn save(&self) -> io::Result<()> {
        self.contents.write(&self.folder)
    }

    pub fn root_in_tree(&self) -> &Path {
        self.root.strip_prefix(&self.tree).expect("the root lies in the tree")
    }

    pub(super) fn relative_to_tree(&self, path: &Path) -> OsString {
        path.strip_prefix(&self.tree).expect("a path in the tree").into()
    }

    /// False if an update was interrupted, or if a script removed the root or replaced it with a link.
    pub(super) fn is_intact(&self) -> bool {
        let root_is_real = fs::canonicalize(&self.root).is_ok_and(|real| real == self.root && real.is_dir());
        self.contents.intact && root_is_real
    }

    /// Leaves an empty root.
    pub(super) fn wipe(&mut self) -> io::Result<()> {
        self.contents = Contents::default();
        self.save()?;
        files::remove(&self.tree)?;
        files::remove(&self.indexes())?;
        fs::create_dir_all(&self.root)?;
        fs::create_dir_all(self.indexes())
    }

    /// The repository in `folder`, which is the root or a submodule.
    pub(super) fn repository(&self, folder: &Path) -> Repository {
        let name = polysect_text::key([folder.as_os_str().as_bytes()]);
        Repository::new(folder.to_owned(), self.indexes().join(name))
    }

    fn indexes(&self) -> PathBuf {
        self.folder.join("indexes")
    }
}

impl Drop for Checkout {
    /// Closing the file is not enough: a child that is just being forked shares the lock.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

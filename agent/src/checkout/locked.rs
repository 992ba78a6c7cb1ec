//! One checkout, locked for a step.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use polysect_store::files;

use super::contents::Contents;
use super::repository::Repository;
use crate::in_place::UserRepository;
use crate::in_place::mount::Mount;

pub struct Checkout {
    /// Holds the tree, and our own files about it.
    folder: PathBuf,
    /// Holds the root, and any files that were carried from above the root.
    pub tree: PathBuf,
    /// The repository's top folder.
    pub root: PathBuf,
    pub contents: Contents,
    pub owner: Owner,
    lock: File,
}

#[derive(Clone)]
pub enum Owner {
    Us,
    /// It is ours, but commands see it at this path of the user's checkout.
    UsSeenAt(PathBuf),
    /// Its tree is its root, and must never be removed.
    User(UserRepository),
}

/// Locks the checkout in `folder`. Returns None if someone else holds the lock.
pub fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    files::try_lock(&folder.join("lock"))
}

impl Checkout {
    /// Makes the folder if need be. Returns None if the checkout is in use.
    pub(super) fn try_open(folder: PathBuf, root_in_tree: &Path, owner: Owner) -> io::Result<Option<Self>> {
        fs::create_dir_all(&folder)?;
        let Some(lock) = try_lock(&folder)? else {
            return Ok(None);
        };
        let folder = fs::canonicalize(folder)?;
        let tree = folder.join("tree");
        Ok(Some(Self {
            contents: Contents::read(&folder),
            root: tree.join(root_in_tree),
            tree,
            folder,
            owner,
            lock,
        }))
    }

    /// Waits while the checkout is being given back.
    pub(super) fn of_user(user: UserRepository) -> io::Result<Self> {
        let lock = user.step_lock()?;
        lock.lock()?;
        let contents = if user.is_borrowed() {
            Contents::read(&user.saved())
        } else {
            Contents::default()
        };
        Ok(Self {
            folder: user.saved(),
            tree: user.root.clone(),
            root: user.root.clone(),
            contents,
            owner: Owner::User(user),
            lock,
        })
    }

    /// The root, as commands see it.
    pub fn seen_root(&self) -> &Path {
        match &self.owner {
            Owner::UsSeenAt(root) => root,
            _ => &self.root,
        }
    }

    /// This root, and those that the group's first checkouts have or will have.
    pub fn roots_of_group(&self, checkouts: u32) -> Vec<PathBuf> {
        let in_folder = self
            .root
            .strip_prefix(&self.folder)
            .expect("the root lies in the folder");
        let roots = (1..=checkouts).map(|number| self.folder.with_file_name(number.to_string()).join(in_folder));
        roots
            .filter(|root| *root != self.root)
            .chain([self.root.clone()])
            .collect()
    }

    pub fn mount(&self) -> Option<Mount> {
        let Owner::UsSeenAt(root) = &self.owner else {
            return None;
        };
        Some(Mount {
            copy: self.root.clone(),
            root: root.clone(),
            folder: self.folder.clone(),
        })
    }

    /// If this folder exists, commands get it in place of the home folder.
    pub fn home_view(&self) -> PathBuf {
        self.folder.join("home")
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
        assert!(
            !matches!(self.owner, Owner::User(_)),
            "the user's checkout is never wiped"
        );
        self.contents = Contents::default();
        self.save()?;
        files::clear_away(&self.tree)?;
        files::clear_away(&self.home_view())?;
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

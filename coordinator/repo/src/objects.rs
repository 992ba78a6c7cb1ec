//! Opens git's objects for libgit2.

use std::path::{Path, PathBuf};

use git2::{Error, Odb, Repository};
use polysect_store::mirror::Mirror;

pub fn folder_of(mirror: &Mirror) -> PathBuf {
    mirror.path().join("objects")
}

/// Opens the objects alone: a repository includes the user's configuration, which libgit2 may not understand.
pub fn open(folder: &Path) -> Result<Repository, Error> {
    let database = Odb::new()?;
    database.add_disk_alternate(&folder.to_string_lossy())?;
    Repository::from_odb(database)
}

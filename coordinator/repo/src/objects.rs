//! Opens git's objects for libgit2.

use std::path::{Path, PathBuf};

use git2::{Error, ObjectFormat, Odb, Oid, Repository};
use polysect_store::git::git;
use polysect_store::mirror::Mirror;

pub fn folder_of(mirror: &Mirror) -> PathBuf {
    mirror.path().join("objects")
}

/// Opens the objects alone: a repository includes the user's configuration, which libgit2 may not understand.
pub fn open(folder: &Path, is_sha256: bool) -> Result<Repository, Error> {
    let database = Odb::new_ext(format(is_sha256))?;
    database.add_disk_alternate(&folder.to_string_lossy())?;
    Repository::from_odb(database)
}

pub fn of_mirror(mirror: &Mirror) -> Result<Repository, Error> {
    open(&folder_of(mirror), mirror.is_sha256())
}

/// Asks the repository that has this `objects` folder.
pub fn is_sha256(folder: &Path) -> bool {
    let query = git(folder, ["config", "--file", "../config", "extensions.objectformat"]);
    query.text().is_ok_and(|format| format == "sha256")
}

/// Takes a whole hash of either kind.
pub fn id(hash: &str) -> Result<Oid, Error> {
    Oid::from_str_ext(hash, format(hash.len() == 64))
}

fn format(is_sha256: bool) -> ObjectFormat {
    if is_sha256 {
        ObjectFormat::Sha256
    } else {
        ObjectFormat::Sha1
    }
}

//! The mirror that local checkouts are made from. It borrows the repository's objects and settings.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use polysect_store::files;
use polysect_store::git::git;
use polysect_store::mirror::Mirror;
use walkdir::{DirEntry, WalkDir};

use super::error::{Result, UserRepoError};
use super::repo::Repo;
use super::settings;

/// Makes the repository's mirror, or brings it up to date.
pub fn update(repo: &Repo, state_dir: &Path) -> Result<Mirror> {
    files::private_dir(state_dir).map_err(|error| UserRepoError::StateDir(state_dir.to_owned(), error))?;
    let mirror = Mirror::open(&state_dir.join("mirrors"), &repo.key())?;

    let mut alternates = Vec::new();
    for folder in object_folders(repo) {
        alternates.extend(folder.as_os_str().as_bytes());
        alternates.push(b'\n');
    }
    files::replace(&mirror.path().join("objects/info/alternates"), &alternates)?;
    mirror.set_shallow(&repo.shallow())?;

    for name in ["info/attributes", "info/exclude"] {
        let copy = mirror.path().join(name);
        match fs::read(repo.common_dir.join(name)) {
            Ok(content) => files::replace(&copy, &content)?,
            Err(_) => files::remove(&copy)?,
        }
    }
    files::replace(&mirror.user_config(), settings::for_mirror(repo)?.as_bytes())?;
    Ok(mirror)
}

/// Checks a commit out into an empty folder, as a repository that borrows the mirror's objects.
pub fn check_out(mirror: &Mirror, commit: &str, folder: &Path) -> Result<()> {
    git(folder, ["init", "--quiet", "--object-format=sha1"]).bytes()?;
    let objects = mirror.path().join("objects");
    fs::write(
        folder.join(".git/objects/info/alternates"),
        objects.as_os_str().as_bytes(),
    )?;
    git(folder, ["checkout", "--quiet", "--detach", commit]).bytes()?;
    Ok(())
}

/// The object folders of the repository and of its submodules.
fn object_folders(repo: &Repo) -> Vec<PathBuf> {
    let is_in_git_folder = |path: &Path| path.with_file_name("HEAD").is_file();
    // Inside a submodule's git folder, only `modules` can hold further submodules.
    let may_hold_submodules =
        |entry: &DirEntry| entry.depth() < 2 || entry.file_name() == "modules" || !is_in_git_folder(entry.path());

    let mut folders = vec![repo.objects()];
    for git_dir in [&repo.common_dir, &repo.git_dir] {
        let walk = WalkDir::new(git_dir.join("modules")).into_iter();
        for entry in walk.filter_entry(may_hold_submodules).flatten() {
            let objects = entry.path().join("objects");
            if is_in_git_folder(&objects) && objects.is_dir() {
                folders.push(objects);
            }
        }
    }
    folders.sort();
    folders.dedup();
    folders
}

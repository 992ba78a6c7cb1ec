//! The mirror that local checkouts are made from. It borrows the repository's objects and settings.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use polysect_store::files;
use polysect_store::git::git;
use polysect_store::mirror::Mirror;

use super::error::{Result, UserRepoError};
use super::repo::Repo;
use super::submodules::{self, Module};
use super::{settings, tool_files};

/// Makes the repository's mirror, or brings it up to date.
pub fn update(repo: &Repo, state_dir: &Path) -> Result<Mirror> {
    files::private_dir(state_dir).map_err(|error| UserRepoError::StateDir(state_dir.to_owned(), error))?;
    let mirror = Mirror::open(&state_dir.join("mirrors"), &repo.key())?;

    let mut alternates = Vec::new();
    let modules = submodules::modules(repo);
    let of_modules = modules.iter().map(|module| module.git_dir.join("objects"));
    for folder in [repo.objects()].into_iter().chain(of_modules) {
        alternates.extend(folder.as_os_str().as_bytes());
        alternates.push(b'\n');
    }
    files::replace(&mirror.path().join("objects/info/alternates"), &alternates)?;
    mirror.set_shallow(&repo.shallow())?;
    record_partial_submodules(&mirror, &modules)?;
    link_tool_files(&mirror, repo)?;

    for name in ["info/attributes", "info/exclude"] {
        let copy = mirror.path().join(name);
        match fs::read(repo.common_dir.join(name)) {
            Ok(content) => files::replace(&copy, &content)?,
            Err(_) => files::remove(&copy)?,
        }
    }
    files::replace(&mirror.user_config(), settings::for_mirror(repo, &mirror)?.as_bytes())?;
    Ok(mirror)
}

/// Checks a commit out into an empty folder, as a repository that borrows the mirror's objects.
pub fn check_out(mirror: &Mirror, commit: &str, folder: &Path) -> Result<()> {
    let format = if mirror.is_sha256() { "sha256" } else { "sha1" };
    git(folder, ["init", "--quiet", "--object-format", format]).bytes()?;
    let objects = mirror.path().join("objects");
    fs::write(
        folder.join(".git/objects/info/alternates"),
        objects.as_os_str().as_bytes(),
    )?;
    git(folder, ["checkout", "--quiet", "--detach", commit]).bytes()?;
    Ok(())
}

fn record_partial_submodules(mirror: &Mirror, modules: &[Module]) -> Result<()> {
    let cuts = |module: &Module| fs::read(module.git_dir.join("shallow")).unwrap_or_default();
    let cuts: Vec<u8> = modules.iter().flat_map(cuts).collect();
    if cuts.is_empty() && !modules.iter().any(Module::is_filtered) {
        return Ok(files::remove(&mirror.submodules_shallow())?);
    }
    Ok(files::replace(&mirror.submodules_shallow(), &cuts)?)
}

/// A link whose target has gone does no harm, so none is removed while another bisect may be copying it.
fn link_tool_files(mirror: &Mirror, repo: &Repo) -> Result<()> {
    fs::create_dir_all(mirror.tool_files())?;
    for path in tool_files::list(repo) {
        let link = mirror.tool_files().join(path.file_name().unwrap_or_default());
        if let Err(error) = symlink(&path, &link)
            && !link.is_symlink()
        {
            return Err(error.into());
        }
    }
    Ok(())
}

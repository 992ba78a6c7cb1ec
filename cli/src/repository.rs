//! Opens the repository that `--repo` names.

use std::path::Path;

use anyhow::Result;
use polysect_repo::user::Repo;
use polysect_repo::user::location::{is_url, origin};

use crate::lists;

/// A URL is cloned the first time, and not fetched again.
pub fn open(location: &str, state_dir: &Path) -> Result<Repo> {
    Ok(Repo::open(location, state_dir, false, announce_clone)?)
}

/// A URL's clone fetches what is new. With no location, it is the repository around the current folder.
pub fn open_fresh(location: Option<&str>, state_dir: &Path) -> Result<Repo> {
    Ok(Repo::open(location.unwrap_or("."), state_dir, true, announce_clone)?)
}

/// The history that stands for the lines of a `--versions` file.
pub fn of_versions(file: &Path, state_dir: &Path) -> Result<Repo> {
    Ok(Repo::of_versions(file, lists::versions(file)?, state_dir)?)
}

fn announce_clone(url: &str) {
    say!("Cloning {url}");
}

/// The origin that its bisects have. Nothing is cloned.
pub fn origin_of(location: &str) -> Result<String> {
    if is_url(location) {
        Ok(origin(location))
    } else {
        Ok(origin(&Repo::find(location)?.location))
    }
}

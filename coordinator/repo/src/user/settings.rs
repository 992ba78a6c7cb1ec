//! The user's git settings, and which of them a mirror or a fleet gets.

use std::path::Path;

use polysect_store::git::setting;
use polysect_store::mirror::{BASE_URL, OWN_URL};

use super::error::Result;
use super::location::is_url;
use super::repo::Repo;

/// Settings that describe the user's own folder, or that would make a checkout incomplete.
const NOT_FOR_MIRRORS: [&str; 14] = [
    "core.bare",
    "core.worktree",
    "core.repositoryformatversion",
    "core.hookspath",
    "core.sparse",
    "core.fsmonitor",
    "core.splitindex",
    "core.untrackedcache",
    "index.sparse",
    "extensions.",
    "include",
    "branch.",
    "submodule.",
    "maintenance.",
];

/// Settings that affect a checkout or a script's own git commands, and hold no secret.
const FOR_FLEETS: [&str; 9] = [
    "core.autocrlf",
    "core.eol",
    "core.whitespace",
    "user.name",
    "user.email",
    "filter.",
    "apply.",
    "merge.",
    "advice.",
];

struct Setting {
    key: String,
    value: String,
    /// It applies in every other repository on this machine too.
    machine_wide: bool,
}

impl Setting {
    fn is_among(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.key.starts_with(prefix))
    }
}

fn list(repo: &Repo) -> Result<Vec<Setting>> {
    let listing = repo.git(["config", "--list", "--show-scope", "-z"]).text()?;
    let fields: Vec<&str> = listing.split('\0').collect();
    // With a conditional include, a global setting may hold for this repository alone.
    let has_conditions = fields.iter().any(|field| field.starts_with("includeif."));

    let mut settings = Vec::new();
    for &[scope, entry] in fields.as_chunks().0 {
        if scope == "command" {
            continue;
        }
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        settings.push(Setting {
            key: key.to_owned(),
            value: value.to_owned(),
            machine_wide: scope == "system" || (scope == "global" && !has_conditions),
        });
    }
    Ok(settings)
}

pub fn is_partial_clone(repo: &Repo) -> Result<bool> {
    Ok(list(repo)?.iter().any(|entry| entry.key.ends_with(".promisor")))
}

/// The text of a configuration file for a fleet's checkouts.
pub fn for_fleet(repo: &Repo) -> Result<String> {
    let shared = list(repo)?.into_iter().filter(|entry| entry.is_among(&FOR_FLEETS));
    Ok(shared.map(|entry| setting(&entry.key, &entry.value)).collect())
}

/// The text of a configuration file that makes the mirror behave like the repository.
pub(super) fn for_mirror(repo: &Repo) -> Result<String> {
    let mut text = String::new();
    let mut base_url = repo.location.clone();
    for entry in list(repo)?.iter().filter(|entry| !entry.machine_wide) {
        let Setting { key, value, .. } = entry;
        text += &match key.split_once('.') {
            Some(("submodule", rest)) if key.ends_with(".url") => setting(&format!("{OWN_URL}.{rest}"), value),
            Some(("remote", rest)) if key.ends_with(".url") => {
                let url = absolute(repo.top(), value);
                if rest == "origin.url" {
                    base_url.clone_from(&url);
                }
                setting(key, &url)
            }
            Some(("extensions", "partialclone")) => setting(&format!("remote.{value}.promisor"), "true"),
            Some(("lfs", "storage")) => setting(key, &absolute(&repo.common_dir, value)),
            _ if entry.is_among(&NOT_FOR_MIRRORS) => continue,
            _ => setting(key, value),
        };
    }
    Ok(text + &setting(BASE_URL, &base_url))
}

/// A path that means the same from the mirror's folder. A URL stays as it is.
fn absolute(base: &Path, location: &str) -> String {
    if is_url(location) {
        location.to_owned()
    } else {
        base.join(location).to_string_lossy().into_owned()
    }
}

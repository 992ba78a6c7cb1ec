//! The user's git settings, and which of them a mirror or a fleet gets.

use std::path::Path;

use polysect_store::git::Git;
use polysect_store::git::setting;
use polysect_store::mirror::{BASE_URL, Mirror, OWN_URL};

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

#[derive(PartialEq)]
struct Setting {
    key: String,
    value: String,
    /// It comes from the system's or the user's file, or from one that those include.
    machine_wide: bool,
}

impl Setting {
    fn is_among(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.key.starts_with(prefix))
    }
}

fn list(repo: &Repo) -> Result<Vec<Setting>> {
    read(repo.git(["config"]))
}

fn read(config: Git) -> Result<Vec<Setting>> {
    let listing = config.args(["--list", "--show-scope", "-z"]).text()?;
    let fields: Vec<&str> = listing.split('\0').collect();

    let mut settings = Vec::new();
    for &[scope, entry] in fields.as_chunks().0 {
        if scope == "command" {
            continue;
        }
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        settings.push(Setting {
            key: key.to_owned(),
            value: value.to_owned(),
            machine_wide: matches!(scope, "system" | "global"),
        });
    }
    Ok(settings)
}

pub fn is_partial_clone(repo: &Repo) -> Result<bool> {
    Ok(list(repo)?.iter().any(|entry| entry.key.ends_with(".promisor")))
}

/// The names of the filters that a commit cannot be checked out without, apart from LFS.
pub fn required_filters(repo: &Repo) -> Result<Vec<String>> {
    let own = list(repo)?.into_iter().filter(|entry| !entry.machine_wide);
    let name = |entry: Setting| Some(entry.key.strip_prefix("filter.")?.strip_suffix(".required")?.to_owned());
    Ok(own.filter_map(name).filter(|name| name != "lfs").collect())
}

/// The text of a configuration file for a fleet's checkouts.
pub fn for_fleet(repo: &Repo) -> Result<String> {
    let shared = list(repo)?.into_iter().filter(|entry| entry.is_among(&FOR_FLEETS));
    Ok(shared.map(|entry| setting(&entry.key, &entry.value)).collect())
}

/// The text of a configuration file that makes the mirror behave like the repository.
pub(super) fn for_mirror(repo: &Repo, mirror: &Mirror) -> Result<String> {
    let mut text = String::new();
    let settings = list(repo)?;
    // With `includeIf`, a global setting may hold for this repository and not for the mirror.
    let in_mirror = read(mirror.git(["config"]))?;
    for entry in (settings.iter()).filter(|entry| !entry.machine_wide || !in_mirror.contains(entry)) {
        let Setting { key, value, .. } = entry;
        text += &match key.split_once('.') {
            Some(("submodule", rest)) if key.ends_with(".url") => setting(&format!("{OWN_URL}.{rest}"), value),
            Some(("remote", _)) if key.ends_with(".url") => setting(key, &absolute(repo.top(), value)),
            Some(("extensions", "partialclone")) => setting(&format!("remote.{value}.promisor"), "true"),
            Some(("lfs", "storage")) => setting(key, &absolute(&repo.common_dir, value)),
            _ if entry.is_among(&NOT_FOR_MIRRORS) => continue,
            _ => setting(key, value),
        };
    }
    Ok(text + &setting(BASE_URL, &base_url(repo, &settings)))
}

/// What relative submodule URLs count from: the branch's remote, `origin`, the only remote, or the repository itself.
fn base_url(repo: &Repo, settings: &[Setting]) -> String {
    let get = |key: String| {
        settings
            .iter()
            .rfind(|entry| entry.key == key)
            .map(|entry| &*entry.value)
    };
    let branch = repo.git(["symbolic-ref", "--quiet", "--short", "HEAD"]).text();
    let remotes = repo.git(["remote"]).lines().unwrap_or_default();
    let choices = [
        branch.ok().and_then(|branch| get(format!("branch.{branch}.remote"))),
        Some("origin"),
        remotes.first().filter(|_| remotes.len() == 1).map(String::as_str),
    ];
    let url = choices
        .iter()
        .flatten()
        .find_map(|name| get(format!("remote.{name}.url")));
    url.map_or(repo.location.clone(), |url| absolute(repo.top(), url))
}

/// A path that means the same from the mirror's folder. A URL stays as it is.
fn absolute(base: &Path, location: &str) -> String {
    if is_url(location) {
        location.to_owned()
    } else {
        base.join(location).to_string_lossy().into_owned()
    }
}

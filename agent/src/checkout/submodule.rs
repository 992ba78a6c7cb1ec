//! Finding a commit's submodules, and fetching them.
//!
//! Their objects go into the project's own mirror, so that a checkout never needs their servers.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use polysect_store::files;
use polysect_store::git::{GitError, fields};
use polysect_store::mirror::Mirror;

pub use polysect_store::mirror::{BASE_URL, OWN_URL};

pub struct Link {
    /// Relative to the top repository's root.
    pub path: PathBuf,
    pub commit: String,
}

/// A submodule's entry in `.gitmodules`.
struct Declared {
    name: String,
    url: Option<String>,
}

/// The submodules of a commit, each before those inside it. Commits that the mirror lacks are fetched.
pub fn all(mirror: &Mirror, commit: &str) -> Result<Vec<Link>, GitError> {
    let base_url = mirror.git(["config", BASE_URL]).text().ok();
    let top = Link {
        path: PathBuf::new(),
        commit: commit.to_owned(),
    };
    all_inside(mirror, &top, base_url.as_deref())
}

fn all_inside(mirror: &Mirror, outer: &Link, base_url: Option<&str>) -> Result<Vec<Link>, GitError> {
    let by_path = read_gitmodules(mirror, &outer.commit)?;
    if by_path.is_empty() {
        return Ok(Vec::new());
    }
    let entries = mirror
        .git(["ls-tree", "-z", &outer.commit, "--"])
        .args(by_path.keys())
        .unattended()
        .bytes()?;
    let mut links = Vec::new();
    for mut link in fields(&entries).filter_map(parse_gitlink) {
        let Some(declared) = link.path.to_str().and_then(|path| by_path.get(path)) else {
            continue;
        };
        link.path = outer.path.join(&link.path);
        let url = base_url
            .zip(declared.url.as_deref())
            .map(|(base, url)| resolve(base, url));
        fetch_if_missing(mirror, &link, &declared.name, url.as_deref())?;
        let nested = all_inside(mirror, &link, url.as_deref())?;
        links.push(link);
        links.extend(nested);
    }
    Ok(links)
}

/// The submodules that a commit declares, by path. Those with `update = none` or an unsafe path are left out.
fn read_gitmodules(mirror: &Mirror, commit: &str) -> Result<HashMap<String, Declared>, GitError> {
    let blob = format!("{commit}:.gitmodules");
    let listed = match mirror.git(["config", "--list", "-z", "--blob", &blob]).text() {
        Err(GitError::Refused(_)) => return Ok(HashMap::new()),
        listed => listed?,
    };
    let settings: HashMap<&str, &str> = listed.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
    let mut by_path = HashMap::new();
    for (key, path) in &settings {
        let Some(name) = key
            .strip_prefix("submodule.")
            .and_then(|rest| rest.strip_suffix(".path"))
        else {
            continue;
        };
        let setting = |key: &str| settings.get(&*format!("submodule.{name}.{key}")).copied();
        let path = path.trim_end_matches('/');
        if setting("update") != Some("none") && files::is_plain(path.as_ref()) {
            let declared = Declared {
                name: name.to_owned(),
                url: setting("url").map(str::to_owned),
            };
            by_path.insert(path.to_owned(), declared);
        }
    }
    Ok(by_path)
}

/// Reads an entry of `git ls-tree`, if it is a submodule: `160000 commit HASH\tPATH`.
fn parse_gitlink(entry: &[u8]) -> Option<Link> {
    let entry = entry.strip_prefix(b"160000 commit ")?;
    let tab = entry.iter().position(|&byte| byte == b'\t')?;
    Some(Link {
        path: OsStr::from_bytes(&entry[tab + 1..]).into(),
        commit: String::from_utf8_lossy(&entry[..tab]).into_owned(),
    })
}

fn has_commit(mirror: &Mirror, commit: &str) -> Result<bool, GitError> {
    mirror
        .git(["cat-file", "-e", &format!("{commit}^{{tree}}")])
        .env("GIT_NO_LAZY_FETCH", "1")
        .succeeds()
}

fn fetch_if_missing(mirror: &Mirror, link: &Link, name: &str, url: Option<&str>) -> Result<(), GitError> {
    if has_commit(mirror, &link.commit)? {
        return Ok(());
    }
    let mut first_error = None;
    if let Some(url) = url {
        let own_url = mirror.git(["config", &format!("{OWN_URL}.{name}.url")]).text();
        let url = own_url.as_deref().unwrap_or(url);
        let _lock = mirror.lock()?;
        // Fetch the branches first, since not every server lets a client ask for a commit by its hash.
        let branches = format!("+refs/heads/*:refs/submodules/{}/*", polysect_text::key([url]));
        for refspec in [&branches, &link.commit] {
            if has_commit(mirror, &link.commit)? {
                return Ok(());
            }
            match fetch(mirror, url, refspec) {
                Err(GitError::Refused(error)) => first_error = first_error.or(Some(error)),
                fetched => fetched?,
            }
        }
    }
    if has_commit(mirror, &link.commit)? {
        return Ok(());
    }
    let why = first_error.map(|error| format!(": {error}")).unwrap_or_default();
    let path = link.path.display();
    let message = format!("commit {} of the submodule {path} cannot be had{why}", link.commit);
    Err(GitError::Refused(message))
}

fn fetch(mirror: &Mirror, url: &str, refspec: &str) -> Result<(), GitError> {
    mirror
        .git(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"])
        .args(["--", url, refspec])
        // The URL comes from the repository, so git must trust it no more than `git submodule` would.
        .env("GIT_PROTOCOL_FROM_USER", "0")
        .unattended()
        .bytes()?;
    Ok(())
}

/// Resolves a URL that starts with `./` or `../` against the URL of the outer repository.
fn resolve(base: &str, url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    let mut base = base.trim_end_matches('/');
    let mut separator = "/";
    let mut rest = url;
    loop {
        if let Some(after) = rest.strip_prefix("./") {
            rest = after;
        } else if let Some(after) = rest.strip_prefix("../")
            && let Some(cut) = base.rfind(['/', ':'])
        {
            separator = &base[cut..=cut];
            base = &base[..cut];
            rest = after;
        } else {
            return format!("{base}{separator}{rest}");
        }
    }
}

#[test]
fn relative_urls_resolve_as_in_git() {
    assert_eq!(
        resolve("https://example.org/team/app.git", "../lib.git"),
        "https://example.org/team/lib.git"
    );
    assert_eq!(
        resolve("git@example.org:team/app", "../../other/lib"),
        "git@example.org:other/lib"
    );
    assert_eq!(resolve("/srv/app/", "./lib"), "/srv/app/lib");
}

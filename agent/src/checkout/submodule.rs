//! Finding a commit's submodules.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use polysect_store::files;
use polysect_store::git::{GitError, fields};
use polysect_store::mirror::Mirror;

use super::fetch::{self, Lack};

pub use polysect_store::mirror::{BASE_URL, OWN_URL};

#[derive(Clone, Default)]
pub struct Link {
    /// Relative to the top repository's root.
    pub path: PathBuf,
    pub commit: String,
    /// The path of its git folder below `.git/modules`, such as `outer/modules/inner`.
    pub name: String,
    /// None on a fleet's agent, which fetches nothing.
    pub url: Option<String>,
}

/// Whether a submodule is checked out.
#[derive(Clone, Copy, PartialEq)]
pub enum Want {
    No,
    IfReachable,
    Yes,
}

/// A commit's submodules.
#[derive(Default)]
pub struct Found {
    /// Each comes before those inside it.
    pub links: Vec<Link>,
    /// Those that stay empty. If that is because the server cannot be reached, with git's error.
    pub empty: Vec<(Link, Option<String>)>,
}

/// A submodule's entry in `.gitmodules`.
struct Declared {
    name: String,
    url: Option<String>,
}

/// The submodules of a commit, each before those inside it. Commits that the mirror lacks are fetched.
pub fn all(mirror: &Mirror, commit: &str) -> Result<Vec<Link>, GitError> {
    all_but(mirror, commit, &[])
}

/// The same, without the submodules that have these names.
pub fn all_but(mirror: &Mirror, commit: &str, names: &[String]) -> Result<Vec<Link>, GitError> {
    inside(mirror, &top(mirror, commit), names, &[])
}

/// The same for any repository of a checkout. Those at the paths of `moved` get those commits.
pub fn inside(mirror: &Mirror, outer: &Link, names: &[String], moved: &[Link]) -> Result<Vec<Link>, GitError> {
    let want = |link: &Link| {
        if names.contains(&link.name) {
            Want::No
        } else {
            Want::Yes
        }
    };
    let mut found = Found::default();
    find_inside(mirror, outer, &want, moved, &mut found)?;
    Ok(found.links)
}

/// The top repository.
pub fn top(mirror: &Mirror, commit: &str) -> Link {
    Link {
        commit: commit.to_owned(),
        url: mirror.git(["config", BASE_URL]).text().ok(),
        ..Link::default()
    }
}

/// Adds to `found`. A submodule that cannot be had does not keep the others from being looked at.
pub fn find(mirror: &Mirror, commit: &str, want: &dyn Fn(&Link) -> Want, found: &mut Found) -> Result<(), GitError> {
    find_inside(mirror, &top(mirror, commit), want, &[], found)
}

fn find_inside(
    mirror: &Mirror,
    outer: &Link,
    want: &dyn Fn(&Link) -> Want,
    moved: &[Link],
    found: &mut Found,
) -> Result<(), GitError> {
    let mut result = Ok(());
    for mut link in links_of(mirror, outer)? {
        if let Some(other) = moved.iter().find(|other| other.path == link.path) {
            link.commit.clone_from(&other.commit);
        }
        let wanted = want(&link);
        if wanted == Want::No {
            found.empty.push((link, None));
            continue;
        }
        match fetch::if_missing(mirror, &link)? {
            None => {
                found.links.push(link.clone());
                result = result.and(find_inside(mirror, &link, want, moved, found));
            }
            Some(Lack::Server(why)) if wanted == Want::IfReachable => found.empty.push((link, Some(why))),
            Some(Lack::Server(why) | Lack::Commit(why)) => {
                let (commit, path) = (&link.commit, link.path.display());
                let message = format!("commit {commit} of the submodule {path} cannot be had: {why}");
                result = result.and(Err(GitError::Refused(message)));
            }
        }
    }
    result
}

/// The submodules directly inside `outer`.
fn links_of(mirror: &Mirror, outer: &Link) -> Result<Vec<Link>, GitError> {
    let by_path = read_gitmodules(mirror, &outer.commit)?;
    if by_path.is_empty() {
        return Ok(Vec::new());
    }
    let entries = mirror
        .git(["ls-tree", "-z", &outer.commit, "--"])
        .args(by_path.keys())
        .unattended()
        .bytes()?;
    let complete = |link: Link| {
        let declared = by_path.get(link.path.to_str()?)?;
        let name = match &*outer.name {
            "" => declared.name.clone(),
            outer => format!("{outer}/modules/{}", declared.name),
        };
        let url = outer.url.as_deref().zip(declared.url.as_deref()).map(|(base, url)| {
            let own_url = mirror.git(["config", &format!("{OWN_URL}.{name}.url")]).text();
            own_url.unwrap_or_else(|_| resolve(base, url))
        });
        Some(Link {
            path: outer.path.join(&link.path),
            commit: link.commit,
            name,
            url,
        })
    };
    Ok(fields(&entries)
        .filter_map(parse_gitlink)
        .filter_map(complete)
        .collect())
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
        ..Link::default()
    })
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

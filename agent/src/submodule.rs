//! Submodules. Their objects go into the project's own mirror, so that a checkout never needs their servers.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use polysect_store::git::{GitError, fields};
use polysect_store::mirror::Mirror;

/// Settings in a mirror's configuration: what relative URLs start from, and the user's own URL for a submodule.
/// A mirror that lacks the first is an agent's, and fetches nothing.
pub const BASE_URL: &str = "polysect.baseurl";
pub const OWN_URL: &str = "polysect-submodule";

pub struct Link {
    /// From the top checkout's root.
    pub path: PathBuf,
    pub commit: String,
}

/// The submodules of a commit, each before those inside it. Commits that the mirror lacks are fetched.
pub fn all(mirror: &Mirror, commit: &str) -> Result<Vec<Link>, GitError> {
    let base = mirror.git(["config", BASE_URL]).text().ok();
    let mut links = Vec::new();
    collect(
        mirror,
        &Link {
            path: PathBuf::new(),
            commit: commit.to_owned(),
        },
        base.as_deref(),
        &mut links,
    )?;
    Ok(links)
}

fn collect(mirror: &Mirror, outer: &Link, base: Option<&str>, links: &mut Vec<Link>) -> Result<(), GitError> {
    let listed = match mirror
        .git([
            "config",
            "--list",
            "-z",
            "--blob",
            &format!("{}:.gitmodules", outer.commit),
        ])
        .text()
    {
        Err(GitError::Refused(_)) => return Ok(()),
        listed => listed?,
    };
    let settings: HashMap<&str, &str> = listed.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
    let setting = |name: &str, key: &str| settings.get(&*format!("submodule.{name}.{key}")).copied();
    let names = settings
        .keys()
        .filter_map(|key| key.strip_prefix("submodule.")?.strip_suffix(".path"));
    let by_path: HashMap<&str, &str> = names
        .filter(|name| setting(name, "update") != Some("none"))
        .filter_map(|name| Some((setting(name, "path")?.trim_end_matches('/'), name)))
        .filter(|(path, _)| polysect_store::files::is_plain(path.as_ref()))
        .collect();
    if by_path.is_empty() {
        return Ok(());
    }
    let entries = mirror
        .git(["ls-tree", "-z", &outer.commit, "--"])
        .args(by_path.keys())
        .unattended()
        .bytes()?;
    for entry in fields(&entries).filter_map(|entry| entry.strip_prefix(b"160000 commit ")) {
        let Some(tab) = entry.iter().position(|&byte| byte == b'\t') else {
            continue;
        };
        let (commit, path) = (
            String::from_utf8_lossy(&entry[..tab]).into_owned(),
            OsStr::from_bytes(&entry[tab + 1..]),
        );
        let Some(name) = path.to_str().and_then(|path| by_path.get(path)) else {
            continue;
        };
        let link = Link {
            path: outer.path.join(path),
            commit,
        };
        let url = base.zip(setting(name, "url")).map(|(base, url)| resolve(base, url));
        obtain(mirror, &link, name, url.as_deref())?;
        let at = links.len();
        collect(mirror, &link, url.as_deref(), links)?;
        links.insert(at, link);
    }
    Ok(())
}

fn obtain(mirror: &Mirror, link: &Link, name: &str, url: Option<&str>) -> Result<(), GitError> {
    let here = || {
        mirror
            .git(["cat-file", "-e", &format!("{}^{{tree}}", link.commit)])
            .env("GIT_NO_LAZY_FETCH", "1")
            .succeeds()
    };
    if here()? {
        return Ok(());
    }
    let mut why = String::new();
    if let Some(url) = url {
        let url = mirror
            .git(["config", &format!("{OWN_URL}.{name}.url")])
            .text()
            .unwrap_or_else(|_| url.to_owned());
        let _lock = mirror.lock()?;
        let refs = format!("+refs/heads/*:refs/submodules/{}/*", polysect_text::key([&url]));
        for wanted in [&refs, &link.commit] {
            if here()? {
                return Ok(());
            }
            // The URL comes from the repository, so git must trust it no more than `git submodule` would.
            let fetch = mirror.git([
                "fetch",
                "--quiet",
                "--no-tags",
                "--no-write-fetch-head",
                "--",
                &url,
                wanted,
            ]);
            match fetch.env("GIT_PROTOCOL_FROM_USER", "0").unattended().bytes() {
                Err(GitError::Refused(complaint)) if why.is_empty() => why = format!(": {complaint}"),
                Err(GitError::Broken(error)) => return Err(error.into()),
                _ => {}
            }
        }
    }
    match here()? {
        true => Ok(()),
        false => Err(GitError::Refused(format!(
            "commit {} of the submodule {} cannot be had{why}",
            link.commit,
            link.path.display()
        ))),
    }
}

fn resolve(base: &str, url: &str) -> String {
    let (mut base, mut rest, mut separator) = (base.trim_end_matches('/'), url, "/");
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    loop {
        if let Some(after) = rest.strip_prefix("./") {
            rest = after;
        } else if let (Some(after), Some(cut)) = (rest.strip_prefix("../"), base.rfind(['/', ':'])) {
            (separator, base, rest) = (&base[cut..=cut], &base[..cut], after);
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

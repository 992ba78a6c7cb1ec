//! The spec's source: where the commits are, and what each checkout's `.git` gets besides.

use std::collections::BTreeMap;

use anyhow::Result;
use polysect_agent::submodule::{self, Found, Link, Want};
use polysect_proto::{Source, Spec};
use polysect_repo::user::location::origin;
use polysect_repo::user::submodules::{self, Choices};
use polysect_repo::user::{Repo, refs};
use polysect_store::blobs::Blobs;
use polysect_store::git::GitError;
use polysect_store::mirror::Mirror;

/// The spec has its ends already.
pub fn fill_in(spec: &mut Spec, repo: &Repo, mirror: &Mirror, blobs: &Blobs) -> Result<()> {
    let mut refs = refs::list(repo)?;
    if refs.has_replace_refs {
        say!("warning: this repository has replace refs; polysect searches the history as it was committed");
    }
    refs.files.extend(bisect_files(spec));
    spec.source = Some(Source {
        key: repo.key(),
        name: repo.name(),
        origin: origin(&repo.location),
        refs: blobs.put(refs.text.as_bytes())?,
        git_files: refs.files,
        shallow: repo.shallow(),
        empty_submodules: empty_submodules(spec, repo, mirror)?,
        ..Source::default()
    });
    Ok(())
}

/// What `git bisect start` would write.
fn bisect_files(spec: &Spec) -> BTreeMap<String, String> {
    let (newer, older) = spec.ends();
    let files = [
        ("BISECT_START", newer),
        ("BISECT_TERMS", "bad\ngood"),
        ("BISECT_NAMES", ""),
        ("BISECT_LOG", "git bisect start"),
        ("refs/bisect/bad", newer),
    ];
    let files = files.into_iter().map(|(name, text)| (name.to_owned(), text));
    let good = older.iter().map(|end| (format!("refs/bisect/good-{end}"), &**end));
    files
        .chain(good)
        .map(|(name, text)| (name, format!("{text}\n")))
        .collect()
}

/// The names of those that are switched off, or that the user never initialised and cannot fetch.
fn empty_submodules(spec: &mut Spec, repo: &Repo, mirror: &Mirror) -> Result<Vec<String>> {
    let (newer, older) = spec.ends();
    let commits = submodules::declaring_commits(repo, newer, older);
    if commits.is_empty() {
        return Ok(Vec::new());
    }
    let choices = Choices::read(repo);
    let mut names = Vec::new();
    for commit in commits {
        let want = |link: &Link| match &*link.name {
            name if names.contains(&link.name) || choices.is_switched_off(name, &link.path) => Want::No,
            name if choices.is_initialised(name) => Want::Yes,
            _ => Want::IfReachable,
        };
        let mut found = Found::default();
        match submodule::find(mirror, &commit, &want, &mut found) {
            // A step at that commit reports it.
            Ok(()) | Err(GitError::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
        for (link, error) in found.empty {
            spec.lacks.extend(error.map(|error| {
                let (path, why) = (link.path.display(), error.lines().next().unwrap_or_default());
                format!("the submodule {path} stays empty: you have not initialised it, and fetching it fails ({why})")
            }));
            names.push(link.name);
        }
    }
    names.sort();
    names.dedup();
    Ok(names)
}

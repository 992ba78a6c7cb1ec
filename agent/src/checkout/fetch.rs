//! Fetching a submodule into the project's own mirror, so that a checkout never needs its server.

use polysect_store::git::GitError;
use polysect_store::mirror::{Mirror, refs_of_submodule};

use super::submodule::Link;

/// Why a submodule's commit cannot be had. Each has git's error.
pub enum Lack {
    Server(String),
    Commit(String),
}

/// None once the mirror has all files of the link's commit.
pub fn if_missing(mirror: &Mirror, link: &Link) -> Result<Option<Lack>, GitError> {
    let has_files = || has_files(mirror, &link.commit);
    if has_files()? {
        return Ok(None);
    }
    let Some(url) = &link.url else {
        return Ok(Some(Lack::Commit("there is no URL to fetch it from".to_owned())));
    };
    let _lock = mirror.lock()?;
    // The branches come first, since not every server lets a client ask for a commit by its hash.
    let prefix = refs_of_submodule(&link.name);
    let branches_and_tags = vec![
        format!("+refs/heads/*:{prefix}remotes/origin/*"),
        format!("+refs/tags/*:{prefix}tags/*"),
    ];
    let mut errors = Vec::new();
    for refspecs in [branches_and_tags, vec![link.commit.clone()]] {
        if has_files()? {
            return Ok(None);
        }
        match fetch(mirror, url, &refspecs) {
            Err(GitError::Refused(error)) => errors.push(error),
            fetched => fetched?,
        }
    }
    Ok(match &errors[..] {
        _ if has_files()? => None,
        [first, _] => Some(Lack::Server(first.clone())),
        _ => Some(Lack::Commit(errors.concat())),
    })
}

fn has_files(mirror: &Mirror, commit: &str) -> Result<bool, GitError> {
    let git = |args: &[&str]| mirror.git(args).env("GIT_NO_LAZY_FETCH", "1");
    let has_tree = git(&["cat-file", "-e", &format!("{commit}^{{tree}}")]).succeeds()?;
    if !has_tree || !mirror.has_partial_submodules() {
        return Ok(has_tree);
    }
    let missing = git(&[
        "rev-list",
        "--objects",
        "--no-walk",
        "--quiet",
        "--missing=print",
        commit,
    ])
    .bytes()?;
    Ok(missing.is_empty())
}

fn fetch(mirror: &Mirror, url: &str, refspecs: &[String]) -> Result<(), GitError> {
    // git would tell the server that we have all that the user's branches lead to.
    let claims: &[&str] = if mirror.has_partial_submodules() {
        &["-c", "core.alternateRefsCommand=true"]
    } else {
        &[]
    };
    mirror
        .git(claims)
        .args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", url])
        .args(refspecs)
        // The URL comes from the repository, so git must trust it no more than `git submodule` would.
        .env("GIT_PROTOCOL_FROM_USER", "0")
        .unattended()
        .bytes()?;
    Ok(())
}

//! The files of `--prebuilt` and `--versions`: one item on a line.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use polysect_repo::user::Repo;
use polysect_text::{count, safe};

use crate::user_file::{self, mistake};

/// The whole list is part of the spec.
const MOST_ITEMS: usize = 10_000;
const LONGEST_VERSION: usize = 300;

/// A comment starts with a `#` that is not inside a word.
fn without_comment(line: &str) -> &str {
    let starts_a_word = |&(at, _): &(usize, &str)| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    let end = line
        .match_indices('#')
        .find(starts_a_word)
        .map_or(line.len(), |(at, _)| at);
    line[..end].trim()
}

/// Each item with its line number. Empty lines and comments are left out.
fn items(flag: &str, path: &Path) -> Result<Vec<(usize, String)>> {
    let text = user_file::read_text(flag, path)?;
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(without_comment));
    let items: Vec<_> = lines.filter(|(_, line)| !line.is_empty()).collect();
    if items.len() > MOST_ITEMS {
        return Err(mistake(
            path,
            format!("it has {} lines, and the limit is {MOST_ITEMS}", items.len()),
        ));
    }
    if let Some((number, _)) = items
        .iter()
        .find(|(_, line)| line.contains(|c: char| c.is_control() && c != '\t'))
    {
        return Err(mistake(
            path,
            format!("line {number} has a control character; save it as plain text"),
        ));
    }
    Ok(items
        .into_iter()
        .map(|(number, line)| (number, line.to_owned()))
        .collect())
}

/// The hashes of the commits that have ready-made builds. Only each line's first word is read.
pub fn prebuilt(path: &Path, repo: &Repo) -> Result<Vec<String>> {
    let items = items("--prebuilt", path)?;
    let revisions: Vec<&str> = items
        .iter()
        .filter_map(|(_, line)| line.split_whitespace().next())
        .collect();
    let commits = repo.commits(&revisions)?;
    let unknown: Vec<_> = items
        .iter()
        .zip(&commits)
        .filter(|(_, commit)| commit.is_none())
        .collect();
    if unknown.len() == commits.len() {
        return Err(mistake(
            path,
            "no line names a commit of this repository; give one revision on a line",
        ));
    }
    if let Some(((number, line), _)) = unknown.first() {
        let (path, lines, line) = (path.display(), count(unknown.len(), "line"), safe::line(line));
        say!("warning: {path}: leaving out {lines} with no commit of this repository, first line {number}: {line}");
    }
    Ok(commits.into_iter().flatten().collect())
}

/// Oldest first.
pub fn versions(path: &Path) -> Result<Vec<String>> {
    let items = items("--versions", path)?;
    let mut seen = HashMap::new();
    for (number, version) in &items {
        if version.len() > LONGEST_VERSION {
            return Err(mistake(
                path,
                format!("line {number} is longer than the limit of {LONGEST_VERSION} bytes"),
            ));
        }
        if version.contains('\t') || version.starts_with(['[', '"', '\'']) {
            return Err(mistake(
                path,
                format!("line {number} looks like a table or JSON; put only the bare version on each line"),
            ));
        }
        if let Some(first) = seen.insert(version, number) {
            return Err(mistake(
                path,
                format!("lines {first} and {number} are both `{version}`; remove one"),
            ));
        }
    }
    if items.len() < 2 {
        return Err(mistake(
            path,
            "list at least two versions, one on a line and oldest first",
        ));
    }
    Ok(items.into_iter().map(|(_, version)| version).collect())
}

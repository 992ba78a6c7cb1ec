//! The build fixes that the user knows of: patch files, and commits to pick.

use polysect_engine::CommitId;
use polysect_store::git::GitError;
use polysect_store::mirror::Mirror;

use crate::changes::Changes;
use crate::diff::Line;

/// Repairs a patch that Windows or an editor has given CRLF line ends, or no final newline.
///
/// The headers tell: in a sound patch of a CRLF file they end in a bare newline, and such a patch keeps its CRs.
pub fn restore_line_ends(patch: &[u8]) -> Vec<u8> {
    let body = patch.strip_suffix(b"\n").unwrap_or(patch);
    let lines = || body.split(|&byte| byte == b'\n');
    let is_header = |line: &&[u8]| match Line::of(line) {
        Line::File(_) => true,
        Line::Name => line.starts_with(b"+"),
        _ => false,
    };
    let was_converted = lines().find(is_header).is_some_and(|header| header.ends_with(b"\r"));

    let mut restored = Vec::new();
    for line in lines() {
        let stripped = line.strip_suffix(b"\r").filter(|_| was_converted);
        restored.extend(stripped.unwrap_or(line));
        restored.push(b'\n');
    }
    restored
}

/// Fails unless git can read the patch, with or without `a/` and `b/` before its paths.
pub fn check(mirror: &Mirror, patch: &[u8]) -> Result<(), GitError> {
    let read = |flags: &[&str]| mirror.git(["apply", "--numstat"]).args(flags).input(patch).bytes();
    read(&["-p0"]).or_else(|_| read(&[])).map(drop)
}

pub fn is_empty_range(mirror: &Mirror, range: &[String]) -> Result<bool, GitError> {
    Ok(mirror.git(["rev-list", "-1"]).args(range).text()?.is_empty())
}

/// A commit counts as its own ancestor.
pub fn is_ancestor(mirror: &Mirror, older: &str, newer: &str) -> Result<bool, GitError> {
    mirror.git(["merge-base", "--is-ancestor", older, newer]).succeeds()
}

/// A commit's change against its first parent. Empty if it has no parent.
pub fn of_commit(mirror: &Mirror, commit: &str) -> Vec<u8> {
    mirror
        .git(["diff-tree", "-p", "--binary", "--full-index", "-M"])
        .args([&format!("{commit}^"), commit])
        .bytes()
        .unwrap_or_default()
}

/// The copies of `fix` among the commits that `git rev-list` names for `range`: those whose messages say so, and
/// those that change its files in the same way.
pub fn backports(mirror: &Mirror, fix: &str, range: &[String]) -> Result<Vec<String>, GitError> {
    let phrases = [
        format!("--grep=cherry picked from commit {fix}"),
        format!("--grep=commit {fix} upstream"),
        format!("--grep=Upstream commit {fix}"),
    ];
    let by_message = mirror.git(["rev-list", "--fixed-strings"]).args(phrases);
    let mut copies = by_message.args(range).lines()?;
    // A partial clone may lack the files. The pick itself then notices most copies.
    let by_change = same_changes(mirror, fix, range).unwrap_or_default();
    copies.extend(by_change.into_iter().filter(|copy| copy != fix));
    copies.sort();
    copies.dedup();
    Ok(copies)
}

fn same_changes(mirror: &Mirror, fix: &str, range: &[String]) -> Result<Vec<String>, GitError> {
    let fix_id = CommitId::from(fix);
    let changes = Changes {
        mirror,
        from: None,
        to: &fix_id,
    };
    let paths = changes.paths()?;
    // A merge has none, and to git no paths would mean all of them.
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let in_paths = |words: &[&str], revisions: &[String]| {
        let git = mirror.git(words).args(revisions).args(["--"]).args(&paths);
        git.env("GIT_LITERAL_PATHSPECS", "1").unattended()
    };
    let mut commits = in_paths(&["rev-list", "--no-merges", "--full-history"], range).lines()?;
    commits.push(fix.to_owned());
    // No context, since the lines around a backport often differ.
    let diffs = in_paths(&["diff-tree", "--stdin", "-p", "-U0", "--full-index"], &[]).lines_in(&commits);
    let listing = mirror.git(["patch-id", "--stable"]).input(diffs.bytes()?).text()?;

    let ids: Vec<(&str, &str)> = listing.lines().filter_map(|line| line.split_once(' ')).collect();
    let of_fix = ids.iter().find(|(_, commit)| *commit == fix).map(|(id, _)| id);
    let same = ids.iter().filter(|(id, _)| Some(id) == of_fix);
    Ok(same.map(|(_, commit)| (*commit).to_owned()).collect())
}

#[test]
fn a_patch_is_restored_and_its_own_carriage_returns_stay() {
    assert_eq!(
        restore_line_ends(b"--- a\r\n+++ b\r\n@@ -1 +1 @@\r\n-x\r\r\n+y"),
        b"--- a\n+++ b\n@@ -1 +1 @@\n-x\r\n+y\n"
    );
    let of_a_windows_file = b"--- a\n+++ b\n@@ -1 +1 @@\n-x\r\n+y\r\n";
    assert_eq!(restore_line_ends(of_a_windows_file), of_a_windows_file);
}

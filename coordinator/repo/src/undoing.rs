//! Finds the later commits that undo a commit's change, wholly or in part, whatever their messages say.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{Commit, DiffOptions, Error, Oid, Patch, Repository, Tree};
use polysect_engine::CommitId;
use polysect_store::mirror::Mirror;

use crate::objects;

/// Each commit that is named costs a run.
const MOST_NAMED: usize = 3;
/// Limits on the work, for a commit that changes many files, and for a file that many commits change.
const MOST_FILES: usize = 50;
const MOST_DIFFS_OF_A_FILE: usize = 500;

/// A hunk with no context. For a binary file or a submodule, its two sides are the objects' ids.
#[derive(PartialEq, Eq, Hash)]
struct Edit {
    removed: Vec<u8>,
    added: Vec<u8>,
}

/// What the commit did to one file.
struct Change {
    path: PathBuf,
    /// The edits that would take it back.
    reversed: HashSet<Edit>,
    diffs_read: usize,
}

/// Those of `later` that take back most of `commit`'s hunks, the most first. Each takes back at least one exactly.
pub fn commits(mirror: &Mirror, commit: &CommitId, later: &[CommitId]) -> Result<Vec<CommitId>, Error> {
    let repository = objects::of_mirror(mirror)?;
    let find = |id: &CommitId| repository.find_commit(objects::id(id.as_str())?);
    let mut changes = changes(&repository, &find(commit)?)?;
    let mut undoing = Vec::new();
    for id in later {
        let trees = trees(&find(id)?)?;
        let mut undone = 0;
        for change in changes
            .iter_mut()
            .filter(|change| change.diffs_read < MOST_DIFFS_OF_A_FILE)
        {
            let edits = edits(&repository, &trees, &change.path)?;
            change.diffs_read += usize::from(!edits.is_empty());
            undone += edits.iter().filter(|edit| change.reversed.contains(edit)).count();
        }
        if undone > 0 {
            undoing.push((undone, id));
        }
    }
    undoing.sort_by_key(|&(undone, _)| Reverse(undone));
    Ok(undoing.into_iter().take(MOST_NAMED).map(|(_, id)| id.clone()).collect())
}

/// The first parent's, unless it is a root commit, and then its own.
fn trees<'a>(commit: &Commit<'a>) -> Result<[Option<Tree<'a>>; 2], Error> {
    let before = commit.parents().next().map(|parent| parent.tree()).transpose()?;
    Ok([before, Some(commit.tree()?)])
}

fn changes(repository: &Repository, commit: &Commit) -> Result<Vec<Change>, Error> {
    let [before, after] = trees(commit)?;
    let diff = repository.diff_tree_to_tree(before.as_ref(), after.as_ref(), None)?;
    let paths = diff.deltas().filter_map(|delta| delta.new_file().path_bytes());
    let paths: Vec<PathBuf> = paths
        .take(MOST_FILES)
        .map(|path| OsStr::from_bytes(path).into())
        .collect();
    let trees = [before, after];
    let reverse = |Edit { removed, added }| Edit {
        removed: added,
        added: removed,
    };
    let change = |path: PathBuf| {
        Ok(Change {
            reversed: edits(repository, &trees, &path)?.into_iter().map(reverse).collect(),
            path,
            diffs_read: 0,
        })
    };
    paths.into_iter().map(change).collect()
}

fn edits(repository: &Repository, trees: &[Option<Tree>; 2], path: &Path) -> Result<Vec<Edit>, Error> {
    let ids = trees
        .each_ref()
        .map(|tree| Some(tree.as_ref()?.get_path(path).ok()?.id()));
    if ids[0] == ids[1] {
        return Ok(Vec::new());
    }
    let text = |id: Option<Oid>| match id {
        None => Some(Vec::new()),
        Some(id) => {
            let blob = repository.find_blob(id).ok()?;
            (!blob.is_binary() && blob.size() > 0).then(|| blob.content().to_vec())
        }
    };
    match ids.map(text) {
        [Some(before), Some(after)] => hunks(&before, &after),
        _ => {
            let [removed, added] = ids.map(|id| id.map_or(Vec::new(), |id| id.as_bytes().to_vec()));
            Ok(vec![Edit { removed, added }])
        }
    }
}

/// Without white space, so that a revert is still found after the code was formatted anew.
fn hunks(before: &[u8], after: &[u8]) -> Result<Vec<Edit>, Error> {
    let patch = Patch::from_buffers(before, None, after, None, Some(DiffOptions::new().context_lines(0)))?;
    let mut edits = Vec::new();
    for hunk in 0..patch.num_hunks() {
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        for number in 0..patch.num_lines_in_hunk(hunk)? {
            let line = patch.line_in_hunk(hunk, number)?;
            let content = line.content().iter().filter(|byte| !byte.is_ascii_whitespace());
            match line.origin() {
                '-' => removed.extend(content),
                '+' => added.extend(content),
                _ => {}
            }
        }
        if removed != added {
            edits.push(Edit { removed, added });
        }
    }
    Ok(edits)
}

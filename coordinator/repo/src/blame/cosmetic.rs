//! Recognises commits that change only comments, white space and documentation.

use git2::{Commit, Error, Repository};

use crate::blame::syntax::Syntax;
use crate::blame::text::{Stream, Text};
use crate::blame::trees::{File, TreeDiff};
use crate::roles::Role;

pub fn is_cosmetic(repository: &Repository, commit: &Commit) -> Result<bool, Error> {
    let diff = TreeDiff::between(repository, commit.parent(0)?.tree_id(), commit.tree_id())?;
    let is_docs = |file: &File| Role::of_path(&file.path) == Role::Docs;
    let read = |file: &File| Text::read(repository, file, Syntax::of(&file.path));

    for (old, new) in diff.edited.iter().filter(|(old, _)| !is_docs(old)) {
        if old.id == new.id || read(old)?.stream(Stream::Code).hashes != read(new)?.stream(Stream::Code).hashes {
            return Ok(false);
        }
    }
    let is_empty = diff.edited.is_empty() && diff.added.is_empty() && diff.deleted.is_empty();
    Ok(!is_empty && diff.added.iter().chain(&diff.deleted).all(is_docs))
}

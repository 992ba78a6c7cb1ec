//! Commits that can hardly change what a program does.

use git2::{Commit, Error, Repository};

use crate::blame::objects::{Changes, File};
use crate::blame::syntax::Syntax;
use crate::blame::tokens::{Stream, Text};
use crate::roles::Role;

pub fn is_cosmetic(repository: &Repository, commit: &Commit) -> Result<bool, Error> {
    let changes = Changes::between(repository, commit.parent(0)?.tree_id(), commit.tree_id())?;
    let is_prose = |file: &File| Role::of_path(&file.path) == Role::Docs;
    let code = |file: &File| {
        Text::read(repository, file, Syntax::of(&file.path)).map(|text| text.stream(Stream::Code).windows(1))
    };
    for (old, new) in changes.edited.iter().filter(|(old, _)| !is_prose(old)) {
        if old.id == new.id || code(old)? != code(new)? {
            return Ok(false);
        }
    }
    let whole: Vec<&File> = changes.added.iter().chain(&changes.deleted).collect();
    Ok(whole.iter().all(|file| is_prose(file)) && whole.len() + changes.edited.len() > 0)
}

//! Which windows of a fix get a vote.

use std::collections::BTreeMap;

use git2::{Commit, Error, Repository};

use crate::blame::Vote;
use crate::blame::align::edits;
use crate::blame::objects::{Changes, File};
use crate::blame::renames::Renames;
use crate::blame::syntax::Syntax;
use crate::blame::tokens::{Stream, Text, hash};
use crate::blame::trace::{Tracer, Trail};
use crate::roles::Role;

/// The evidence of one rank.
#[derive(Default)]
struct Ballot {
    /// Windows that the fix removes or changes. An addition breaks those that span its place.
    broken: Vec<Trail>,
    /// Windows next to its edits, for when the broken ones give no vote.
    around: Vec<Trail>,
}

/// Only the first rank with any evidence votes: all code before all comments, and each by its file's role.
type Ballots = BTreeMap<(bool, Role), Ballot>;

pub fn suspects(repository: &Repository, fix: &Commit, width: usize) -> Vec<Vote> {
    let Ok(parent) = fix.parent(0) else { return Vec::new() };
    let Ok(changes) = Changes::between(repository, parent.tree_id(), fix.tree_id()) else {
        return Vec::new();
    };
    let mut renames = Renames::among(repository, changes.added);
    let edited = changes.edited.into_iter().map(|(old, new)| (old, Some(new)));
    let deleted = changes
        .deleted
        .into_iter()
        .filter_map(|old| renames.find(&old).ok().map(|new| (old, new)));
    let mut ballots = Ballots::new();
    for (old, new) in edited
        .chain(deleted)
        .filter(|(old, new)| new.as_ref().is_none_or(|new| new.id != old.id))
    {
        // A file that cannot be read has no say.
        let _ = collect(repository, &old, new.as_ref(), width, &mut ballots);
    }
    let Some(ballot) = ballots.into_values().next() else {
        return Vec::new();
    };
    let votes = |trails| Tracer::new(repository, width, &|_| true).votes(&parent, trails);
    Some(votes(ballot.broken))
        .filter(|votes| !votes.is_empty())
        .unwrap_or_else(|| votes(ballot.around))
}

fn collect(
    repository: &Repository,
    old: &File,
    new: Option<&File>,
    width: usize,
    ballots: &mut Ballots,
) -> Result<(), Error> {
    let syntax = Syntax::of(&old.path);
    let before = Text::read(repository, old, syntax)?;
    let after = new
        .map(|new| Text::read(repository, new, syntax))
        .transpose()?
        .unwrap_or_default();
    let role = if before.opaque {
        Role::Opaque
    } else {
        Role::of_file(&old.path, repository.find_blob(old.id)?.content())
    };
    let mut cast = |stream, broken: Vec<usize>, around: Vec<usize>| {
        if !broken.is_empty() || !around.is_empty() {
            let ballot = ballots.entry((stream == Stream::Comments, role)).or_default();
            ballot.broken.push(Trail::new(old.clone(), stream, broken));
            ballot.around.push(Trail::new(old.clone(), stream, around));
        }
    };
    let mut same_tokens = true;
    for stream in [Stream::Code, Stream::Comments] {
        let windows = before.stream(stream).windows(width);
        let edits = edits(&windows, &after.stream(stream).windows(width))?;
        same_tokens &= edits.is_empty();
        let around = edits.iter().flat_map(|edit| {
            (edit.old.start.saturating_sub(width)..edit.old.start)
                .chain(edit.old.end..windows.len().min(edit.old.end + width))
        });
        cast(
            stream,
            edits.iter().flat_map(|edit| edit.old.clone()).collect(),
            around.collect(),
        );
    }
    // White space can be the whole fix, as in Python or a makefile. Then the lines it changes are all there is.
    if let Some(new) = new.filter(|_| same_tokens && !before.opaque) {
        let mut around = Vec::new();
        for edit in edits(&lines(repository, old)?, &lines(repository, new)?)? {
            let tokens = before
                .stream(Stream::Code)
                .on_lines(&(edit.old.start as u32 + 1..=edit.old.end as u32));
            around.extend(tokens.map(|token| token + width / 2));
        }
        cast(Stream::Code, Vec::new(), around);
    }
    Ok(())
}

fn lines(repository: &Repository, file: &File) -> Result<Vec<u64>, Error> {
    let blob = repository.find_blob(file.id)?;
    Ok(blob
        .content()
        .split(|&byte| byte == b'\n')
        .map(|line| hash(line.trim_ascii_end()))
        .collect())
}

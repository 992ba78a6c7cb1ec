//! Follows windows back to the commits that introduced them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use git2::{Commit, Error, Oid, Repository, Tree};

use crate::blame::Vote;
use crate::blame::align::{edits, origin};
use crate::blame::objects::{self, Changes, File};
use crate::blame::renames::Renames;
use crate::blame::syntax::Syntax;
use crate::blame::tokens::{Stream, Text};

/// Windows of one version of a file, whose authors are yet to be found.
pub struct Trail {
    file: File,
    /// The trees above the file, as far as they are known.
    folders: Vec<Oid>,
    /// Stays across renames, or a new extension would change the tokens.
    syntax: Syntax,
    stream: Stream,
    windows: Vec<usize>,
    /// Kept from the last comparison, so that each version is read once.
    text: Option<Rc<Text>>,
}

impl Trail {
    pub fn new(file: File, stream: Stream, mut windows: Vec<usize>) -> Self {
        windows.sort_unstable();
        windows.dedup();
        Self {
            syntax: Syntax::of(&file.path),
            file,
            folders: Vec::new(),
            stream,
            windows,
            text: None,
        }
    }
}

/// A commit's time and id. Going newest first lets trails that a merge split meet again; a wrong clock only costs
/// time, since each window takes one way.
type Place = (i64, Oid);

fn place(commit: &Commit) -> Place {
    (commit.time().seconds(), commit.id())
}

struct Parent<'a> {
    place: Place,
    tree: Tree<'a>,
    /// Made when a file is first missed.
    renames: Option<Renames<'a>>,
}

pub struct Tracer<'a> {
    repository: &'a Repository,
    width: usize,
    within: &'a dyn Fn(&str) -> bool,
    waiting: BTreeMap<Place, Vec<Trail>>,
}

impl<'a> Tracer<'a> {
    pub fn new(repository: &'a Repository, width: usize, within: &'a dyn Fn(&str) -> bool) -> Self {
        Self {
            repository,
            width,
            within,
            waiting: BTreeMap::new(),
        }
    }

    /// The trails are in files of `start`. A window whose past cannot be read has no vote: the edge of a shallow
    /// clone did not write all that it holds.
    pub fn votes(mut self, start: &Commit, trails: Vec<Trail>) -> Vec<Vote> {
        self.waiting.insert(
            place(start),
            trails.into_iter().filter(|trail| !trail.windows.is_empty()).collect(),
        );
        let mut tally: BTreeMap<Place, usize> = BTreeMap::new();
        while let Some((place, trails)) = self.waiting.pop_last() {
            if !(self.within)(&place.1.to_string()) {
                continue;
            }
            let Ok(commit) = self.repository.find_commit(place.1) else {
                continue;
            };
            let mut parents: Vec<Parent> = commit.parent_ids().filter_map(|id| self.parent(id).ok()).collect();
            let all_read = parents.len() == commit.parent_count();
            for trail in trails {
                let written = self.step(&commit, &mut parents, trail).unwrap_or(0);
                if written > 0 && all_read {
                    *tally.entry(place).or_default() += written;
                }
            }
        }
        let mut tally: Vec<_> = tally.into_iter().collect();
        tally.sort_by_key(|&(place, votes)| Reverse((votes, place)));
        let vote = |((_, id), votes): (Place, usize)| Vote {
            commit: id.to_string(),
            votes: votes.try_into().unwrap_or(u32::MAX),
        };
        tally.into_iter().map(vote).collect()
    }

    fn parent(&self, id: Oid) -> Result<Parent<'a>, Error> {
        let commit = self.repository.find_commit(id)?;
        Ok(Parent {
            place: place(&commit),
            tree: commit.tree()?,
            renames: None,
        })
    }

    fn hand_to(&mut self, parent: Place, trail: Trail) {
        let trails = self.waiting.entry(parent).or_default();
        let same =
            |other: &&mut Trail| (&other.file, other.syntax, other.stream) == (&trail.file, trail.syntax, trail.stream);
        match trails.iter_mut().find(same) {
            Some(other) => other.windows.extend(trail.windows),
            None => trails.push(trail),
        }
    }

    fn renamed(&self, commit: &Commit, parent: &mut Parent<'a>, file: &File) -> Result<Option<File>, Error> {
        let renames = match &mut parent.renames {
            Some(renames) => renames,
            unmade => {
                let deleted = Changes::between(self.repository, parent.tree.id(), commit.tree_id())?.deleted;
                unmade.insert(Renames::among(self.repository, deleted))
            }
        };
        renames.find(file)
    }

    /// Hands each window to a parent that has it, and counts those that the commit wrote.
    fn step(&mut self, commit: &Commit, parents: &mut [Parent<'a>], mut trail: Trail) -> Result<usize, Error> {
        let mut versions = Vec::new();
        for parent in parents {
            let (file, mut folders) = (&trail.file, trail.folders.clone());
            let found = objects::find_below(self.repository, &parent.tree, &file.path, &mut folders, Some(file));
            if found.as_ref().is_ok_and(|found| found.as_ref() == Some(file)) {
                self.hand_to(parent.place, Trail { folders, ..trail });
                return Ok(0);
            }
            versions.push((parent, found));
        }
        // Looking for a rename is dear, and needless when another parent has all the windows.
        versions.sort_by_key(|(_, found)| matches!(found, Ok(None)));
        let is_merge = versions.len() > 1;
        let (repository, syntax, stream) = (self.repository, trail.syntax, trail.stream);
        let read = |file: &File| Text::read(repository, file, syntax).map(Rc::new);
        let text = trail.text.take().map_or_else(|| read(&trail.file), Ok)?;
        let tokens = text.stream(stream);
        let windows = tokens.windows(self.width);
        let (mut olds, mut unread) = (Vec::new(), None);
        for (parent, found) in versions {
            let version = found
                .and_then(|found| found.map_or_else(|| self.renamed(commit, parent, &trail.file), |it| Ok(Some(it))))
                .and_then(|found| found.map(|file| Ok((read(&file)?, file))).transpose());
            let (old, file) = match version {
                Ok(Some(version)) => version,
                Ok(None) => continue,
                Err(error) => {
                    unread = Some(error);
                    continue;
                }
            };
            let edits = edits(&old.stream(stream).windows(self.width), &windows)?;
            let mut older = Vec::new();
            trail
                .windows
                .retain(|&window| origin(&edits, window).map(|there| older.push(there)).is_none());
            if !older.is_empty() {
                let text = Some(old.clone());
                self.hand_to(
                    parent.place,
                    Trail {
                        file,
                        folders: Vec::new(),
                        syntax,
                        stream,
                        windows: older,
                        text,
                    },
                );
            }
            if trail.windows.is_empty() {
                return Ok(0);
            }
            olds.push(old);
        }
        if is_merge {
            // Where the work of two sides meets there are new windows, but no new token.
            let sides = olds.iter().map(|old| edits(&old.stream(stream).hashes, &tokens.hashes));
            let sides = sides.collect::<Result<Vec<_>, _>>()?;
            let is_new = |token| sides.iter().all(|edits| origin(edits, token).is_none());
            trail
                .windows
                .retain(|&window| tokens.span(window, self.width).any(is_new));
        }
        unread.map_or(Ok(trail.windows.len()), Err)
    }
}

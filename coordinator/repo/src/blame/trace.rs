//! Follows windows back to the commits that introduced them, and counts their votes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use git2::{Commit, Error, Oid, Repository, Tree};

use crate::blame::align::{Edit, edits, origin};
use crate::blame::renames::Renames;
use crate::blame::syntax::Syntax;
use crate::blame::text::{Stream, Text};
use crate::blame::tokens::Tokens;
use crate::blame::trees::{self, File, TreeDiff};

/// How many windows a commit introduced. Lists have the most votes first, then the newest commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vote {
    pub commit: String,
    pub votes: u32,
}

/// The first of a sorted list, and all that tie with it.
pub fn winners(votes: &[Vote]) -> &[Vote] {
    let tied = votes.iter().take_while(|vote| vote.votes == votes[0].votes);
    &votes[..tied.count()]
}

/// Windows of one version of a file, whose authors are yet to be found.
pub struct Trail {
    file: File,
    /// The trees above the file, as far as they are known.
    folders: Vec<Oid>,
    /// It stays the same across renames. Otherwise a new extension would change the tokens.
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

    fn has_same_tokens(&self, other: &Self) -> bool {
        self.file == other.file && self.syntax == other.syntax && self.stream == other.stream
    }

    /// Moves the windows that an older version has too into a trail of that version.
    fn split_off(&mut self, older: &Version, edits: &[Edit]) -> Self {
        let mut windows = Vec::new();
        self.windows.retain(|&window| {
            let origin = origin(edits, window);
            windows.extend(origin);
            origin.is_none()
        });
        Self {
            file: older.file.clone(),
            folders: Vec::new(),
            syntax: self.syntax,
            stream: self.stream,
            windows,
            text: Some(older.text.clone()),
        }
    }

    /// Where the work of a merge's sides meets, there are new windows but no new tokens. This drops those windows.
    fn keep_windows_with_new_tokens(&mut self, tokens: &Tokens, sides: &[Version], width: usize) -> Result<(), Error> {
        let compare = |side: &Version| edits(&side.text.stream(self.stream).hashes, &tokens.hashes);
        let comparisons: Vec<Vec<Edit>> = sides.iter().map(compare).collect::<Result<_, _>>()?;
        let is_new = |token| comparisons.iter().all(|edits| origin(edits, token).is_none());
        self.windows.retain(|&window| tokens.span(window, width).any(is_new));
        Ok(())
    }
}

/// A file as a parent has it.
struct Version {
    file: File,
    text: Rc<Text>,
}

/// Orders commits by time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stamp {
    time: i64,
    id: Oid,
}

impl Stamp {
    fn of(commit: &Commit) -> Self {
        Self {
            time: commit.time().seconds(),
            id: commit.id(),
        }
    }
}

/// A parent of the commit that is being visited.
struct Parent<'a> {
    repository: &'a Repository,
    stamp: Stamp,
    tree: Tree<'a>,
    child_tree: Oid,
    /// Made when a file is first missing.
    renames: Option<Renames<'a>>,
}

impl<'a> Parent<'a> {
    fn read(repository: &'a Repository, id: Oid, child: &Commit) -> Result<Self, Error> {
        let commit = repository.find_commit(id)?;
        Ok(Self {
            repository,
            stamp: Stamp::of(&commit),
            tree: commit.tree()?,
            child_tree: child.tree_id(),
            renames: None,
        })
    }

    /// Reads the trail's file: the one that is `at_same_path`, or else the one that it was renamed from.
    fn version(&mut self, at_same_path: Option<File>, trail: &Trail) -> Result<Option<Version>, Error> {
        let file = match at_same_path {
            None => self.find_renamed(&trail.file)?,
            found => found,
        };
        let Some(file) = file else { return Ok(None) };
        let text = Rc::new(Text::read(self.repository, &file, trail.syntax)?);
        Ok(Some(Version { file, text }))
    }

    fn find_renamed(&mut self, file: &File) -> Result<Option<File>, Error> {
        let renames = match &mut self.renames {
            Some(renames) => renames,
            None => {
                let diff = TreeDiff::between(self.repository, self.tree.id(), self.child_tree)?;
                self.renames.insert(Renames::among(self.repository, diff.deleted))
            }
        };
        renames.find(file)
    }
}

/// A parent, and what it has at the path of a trail's file.
struct Lookup<'p, 'a> {
    parent: &'p mut Parent<'a>,
    file: Result<Option<File>, Error>,
}

pub struct Tracer<'a> {
    repository: &'a Repository,
    width: usize,
    within: &'a dyn Fn(&str) -> bool,
    /// The newest commit is visited first, so that trails which a merge split meet again. A wrong clock costs only
    /// time, since each window takes one way.
    waiting: BTreeMap<Stamp, Vec<Trail>>,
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

    /// The trails must be in files of `start`.
    pub fn votes(mut self, start: &Commit, mut trails: Vec<Trail>) -> Vec<Vote> {
        trails.retain(|trail| !trail.windows.is_empty());
        self.waiting.insert(Stamp::of(start), trails);

        let mut tally = BTreeMap::<Stamp, usize>::new();
        while let Some((stamp, trails)) = self.waiting.pop_last() {
            if !(self.within)(&stamp.id.to_string()) {
                continue;
            }
            let written = self.visit(stamp.id, trails);
            if written > 0 {
                *tally.entry(stamp).or_default() += written;
            }
        }

        let mut tally: Vec<(Stamp, usize)> = tally.into_iter().collect();
        tally.sort_by_key(|&(stamp, votes)| Reverse((votes, stamp)));
        let vote = |(stamp, votes): (Stamp, usize)| Vote {
            commit: stamp.id.to_string(),
            votes: votes.try_into().unwrap_or(u32::MAX),
        };
        tally.into_iter().map(vote).collect()
    }

    /// Passes each window on to a parent that has it. Returns how many windows the commit wrote itself.
    ///
    /// A window whose past cannot be read does not count: the edge of a shallow clone did not write all that it holds.
    fn visit(&mut self, id: Oid, trails: Vec<Trail>) -> usize {
        let repository = self.repository;
        let Ok(commit) = repository.find_commit(id) else {
            return 0;
        };
        let read = |id| Parent::read(repository, id, &commit).ok();
        let mut parents: Vec<Parent> = commit.parent_ids().filter_map(read).collect();

        let mut written = 0;
        for trail in trails {
            written += self.follow(trail, &mut parents).unwrap_or(0);
        }
        let has_all_parents = parents.len() == commit.parent_count();
        if has_all_parents { written } else { 0 }
    }

    /// Passes the whole trail on if a parent has the same file. Returns how many of its windows no parent has.
    fn follow(&mut self, trail: Trail, parents: &mut [Parent<'a>]) -> Result<usize, Error> {
        let mut lookups = Vec::new();
        for parent in parents {
            let mut folders = trail.folders.clone();
            let file = trees::find_again(self.repository, &parent.tree, &trail.file, &mut folders);
            if matches!(&file, Ok(Some(file)) if *file == trail.file) {
                self.pass_on(parent.stamp, Trail { folders, ..trail });
                return Ok(0);
            }
            lookups.push(Lookup { parent, file });
        }
        // Parents that lack the file go last. Looking for a rename is slow, and another parent may have all windows.
        lookups.sort_by_key(|lookup| matches!(lookup.file, Ok(None)));
        self.divide(trail, lookups)
    }

    /// Divides the windows of a changed file among the parents. Returns how many no parent has.
    fn divide(&mut self, mut trail: Trail, lookups: Vec<Lookup>) -> Result<usize, Error> {
        let text = match trail.text.take() {
            Some(text) => text,
            None => Rc::new(Text::read(self.repository, &trail.file, trail.syntax)?),
        };
        let tokens = text.stream(trail.stream);
        let windows = tokens.windows(self.width);

        let is_merge = lookups.len() > 1;
        let mut versions = Vec::new();
        let mut failure = None;
        for Lookup { parent, file } in lookups {
            let older = match file.and_then(|file| parent.version(file, &trail)) {
                Ok(Some(version)) => version,
                Ok(None) => continue,
                Err(error) => {
                    failure = Some(error);
                    continue;
                }
            };
            let edits = edits(&older.text.stream(trail.stream).windows(self.width), &windows)?;
            self.pass_on(parent.stamp, trail.split_off(&older, &edits));
            if trail.windows.is_empty() {
                return Ok(0);
            }
            versions.push(older);
        }

        if let Some(error) = failure {
            return Err(error);
        }
        if is_merge {
            trail.keep_windows_with_new_tokens(tokens, &versions, self.width)?;
        }
        Ok(trail.windows.len())
    }

    fn pass_on(&mut self, parent: Stamp, trail: Trail) {
        if trail.windows.is_empty() {
            return;
        }
        let trails = self.waiting.entry(parent).or_default();
        match trails.iter_mut().find(|other| other.has_same_tokens(&trail)) {
            Some(other) => other.windows.extend(trail.windows),
            None => trails.push(trail),
        }
    }
}

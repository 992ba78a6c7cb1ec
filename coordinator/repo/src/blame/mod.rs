//! Token-level blame by majority vote (MV-SZZ).
//!
//! A version of a file is a sequence of overlapping windows of a few tokens. Each window of interest is traced back
//! to the commit that introduced it, and votes for that commit. White space is no token, so formatting takes no blame.

mod align;
mod cosmetic;
mod fix;
mod mentions;
mod objects;
mod renames;
mod resolve;
mod syntax;
mod tokens;
mod trace;

use std::ops::RangeInclusive;
use std::path::Path;

use git2::{Commit, Odb, Repository};
use polysect_store::mirror::Mirror;

use crate::blame::syntax::Syntax;
use crate::blame::tokens::{Stream, Text};
use crate::blame::trace::{Tracer, Trail};

/// Tokens to a window: enough to tell one `;` from another, and few enough to lie inside one edit.
pub const WINDOW: usize = 4;

/// Bounds the work that one window costs.
const WIDEST_WINDOW: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the repository: {}", .0.message())]
    Git(#[from] git2::Error),
    #[error("cannot read the commit {0}")]
    NoCommit(String),
    #[error("{commit} has no file {path}")]
    NoFile { commit: String, path: String },
    #[error("a window holds 1 to {WIDEST_WINDOW} tokens, not {0}")]
    Window(usize),
}

/// How many windows a commit introduced. Lists have the most votes first, then the newest commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vote {
    pub commit: String,
    pub votes: u32,
}

/// A line, from 1, of a file named from the top of the tree.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub path: String,
    pub line: u32,
}

/// The head of a sorted list, with all that tie with it.
pub fn winners(votes: &[Vote]) -> &[Vote] {
    &votes[..votes.iter().take_while(|vote| vote.votes == votes[0].votes).count()]
}

pub struct Blame {
    repository: Repository,
}

impl Blame {
    /// Opens the objects alone: a repository includes the user's configuration, which libgit2 may not understand.
    pub fn open(objects: &Path) -> Result<Self, Error> {
        let database = Odb::new()?;
        database.add_disk_alternate(&objects.to_string_lossy())?;
        Ok(Self {
            repository: Repository::from_odb(database)?,
        })
    }

    pub fn of_mirror(mirror: &Mirror) -> Result<Self, Error> {
        Self::open(&mirror.path().join("objects"))
    }

    fn commit(&self, hash: &str) -> Result<Commit<'_>, Error> {
        self.repository
            .find_commit_by_prefix(hash)
            .map_err(|_| Error::NoCommit(hash.to_owned()))
    }

    /// The commits that wrote what `fix` changes in its first parent. Empty when it has only new files, or when the
    /// history that would tell is missing.
    pub fn suspects(&self, fix: &str, window: usize) -> Result<Vec<Vote>, Error> {
        if !(1..=WIDEST_WINDOW).contains(&window) {
            return Err(Error::Window(window));
        }
        Ok(fix::suspects(&self.repository, &self.commit(fix)?, window))
    }

    /// Whether the commit changes only comments, white space and documentation. False if that cannot be told.
    pub fn is_cosmetic(&self, commit: &str) -> bool {
        self.commit(commit)
            .is_ok_and(|commit| cosmetic::is_cosmetic(&self.repository, &commit).unwrap_or(false))
    }

    /// The commits that wrote these lines (from 1; `None` is all) of `path` as it is at `tip`. A window that reaches
    /// a commit which is not `within` has no vote. Comments vote only where the lines hold no code.
    pub fn authors(
        &self,
        tip: &str,
        path: &str,
        lines: Option<RangeInclusive<u32>>,
        within: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Vote>, Error> {
        let commit = self.commit(tip)?;
        let file = objects::find(&self.repository, &commit.tree()?, path.as_bytes())?.ok_or_else(|| Error::NoFile {
            commit: tip.to_owned(),
            path: path.to_owned(),
        })?;
        let text = Text::read(&self.repository, &file, Syntax::of(&file.path))?;
        let lines = lines.filter(|_| !text.opaque).unwrap_or(1..=u32::MAX);
        for stream in [Stream::Code, Stream::Comments] {
            let tokens = text.stream(stream).on_lines(&lines);
            if !tokens.is_empty() {
                // Only windows that lie wholly on the lines, or an edit of a neighbour would take their votes.
                let window = WINDOW.min(tokens.len());
                let trail = Trail::new(file, stream, (tokens.start + window - 1..tokens.end).collect());
                return Ok(Tracer::new(&self.repository, window, within).votes(&commit, vec![trail]));
            }
        }
        Ok(Vec::new())
    }

    /// The places in the tree of `tip` that a test's output names, innermost frame first, each once, at most 40.
    pub fn frames(&self, tip: &str, output: &str) -> Result<Vec<Frame>, Error> {
        Ok(resolve::frames(
            &self.repository,
            self.commit(tip)?.tree_id(),
            &mentions::find(output),
        ))
    }
}

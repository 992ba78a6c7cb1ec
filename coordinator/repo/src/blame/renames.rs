//! Finds a file under its other name.
//!
//! Files are compared by their tokens. git compares lines, and so loses a file that is moved and formatted at once.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use git2::{Error, Oid, Repository};

use crate::blame::align::{shared_head, shared_tail};
use crate::blame::syntax::Syntax;
use crate::blame::text::{Stream, Text};
use crate::blame::trees::{File, extension, name};

/// Limits the cost of a commit that moves a whole project.
const MOST_COMPARED: usize = 300;
/// The tokens in a window of a fingerprint.
const WIDTH: usize = 3;
/// How similar two files must be. The same name is evidence too, so less will do then.
const LEAST_PERCENT: usize = 50;
const LEAST_PERCENT_WITH_SAME_NAME: usize = 30;

/// The files that are on only one side of a commit.
pub struct Renames<'a> {
    candidates: Vec<File>,
    fingerprints: Fingerprints<'a>,
}

/// The most similar candidate so far.
struct Best<'f> {
    file: &'f File,
    percent: usize,
    has_same_name: bool,
}

impl<'a> Renames<'a> {
    pub fn among(repository: &'a Repository, candidates: Vec<File>) -> Self {
        let fingerprints = Fingerprints {
            repository,
            known: HashMap::new(),
        };
        Self {
            candidates,
            fingerprints,
        }
    }

    /// Fails if no candidate is similar, but one with the same extension cannot be read.
    pub fn find(&mut self, file: &File) -> Result<Option<File>, Error> {
        if self.candidates.is_empty() {
            return Ok(None);
        }
        let mut candidates: Vec<&File> = self.candidates.iter().collect();
        candidates.sort_by_cached_key(|other| Reverse(Nearness::of(file, other)));
        if let Some(&identical) = candidates.iter().find(|other| other.id == file.id) {
            return Ok(Some(identical.clone()));
        }

        let own = Fingerprint::of(self.fingerprints.repository, file)?;
        let mut best: Option<Best> = None;
        let mut failure = None;
        for other in candidates.into_iter().take(MOST_COMPARED) {
            let nearness = Nearness::of(file, other);
            if !nearness.has_same_name && best.as_ref().is_some_and(|best| best.has_same_name) {
                break;
            }
            let percent = match self.fingerprints.get(other) {
                Ok(fingerprint) => own.percent_shared(fingerprint),
                Err(error) => {
                    failure = failure.or(nearness.has_same_extension.then_some(error));
                    continue;
                }
            };
            if percent >= nearness.least_percent() && best.as_ref().is_none_or(|best| percent > best.percent) {
                best = Some(Best {
                    file: other,
                    percent,
                    has_same_name: nearness.has_same_name,
                });
            }
        }
        match (best, failure) {
            (Some(best), _) => Ok(Some(best.file.clone())),
            (None, Some(error)) => Err(error),
            (None, None) => Ok(None),
        }
    }
}

/// How alike two paths are. A move seldom changes both the name and the folder.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Nearness {
    has_same_name: bool,
    has_same_extension: bool,
    /// At the start and at the end.
    shared_bytes: usize,
}

impl Nearness {
    fn of(a: &File, b: &File) -> Self {
        let (a, b) = (a.path.as_slice(), b.path.as_slice());
        Self {
            has_same_name: name(a) == name(b),
            has_same_extension: extension(a) == extension(b),
            shared_bytes: shared_head(a, b) + shared_tail(a, b),
        }
    }

    fn least_percent(&self) -> usize {
        if self.has_same_name {
            LEAST_PERCENT_WITH_SAME_NAME
        } else {
            LEAST_PERCENT
        }
    }
}

/// A file's distinct windows, sorted.
struct Fingerprint(Vec<u64>);

impl Fingerprint {
    /// Comments count only in a file that has no code.
    fn of(repository: &Repository, file: &File) -> Result<Self, Error> {
        let text = Text::read(repository, file, Syntax::of(&file.path))?;
        let mut windows = text.stream(Stream::Code).windows(WIDTH);
        if windows.is_empty() {
            windows = text.stream(Stream::Comments).windows(WIDTH);
        }
        windows.sort_unstable();
        windows.dedup();
        Ok(Self(windows))
    }

    fn percent_shared(&self, other: &Self) -> usize {
        let shared = self.0.iter().filter(|window| other.0.binary_search(window).is_ok());
        let all = self.0.len() + other.0.len();
        100 * (2 * shared.count()) / all.max(1)
    }
}

/// Reads each candidate once.
struct Fingerprints<'a> {
    repository: &'a Repository,
    known: HashMap<Oid, Fingerprint>,
}

impl Fingerprints<'_> {
    fn get(&mut self, file: &File) -> Result<&Fingerprint, Error> {
        Ok(match self.known.entry(file.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Fingerprint::of(self.repository, file)?),
        })
    }
}

//! Finds a file under its other name. Likeness is measured in tokens, where git's in lines would lose a file that is
//! moved and formatted at once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use git2::{Error, Oid, Repository};

use crate::blame::objects::{File, extension, name};
use crate::blame::syntax::Syntax;
use crate::blame::tokens::{Stream, Text};

/// Bounds the cost of a commit that moves a whole project.
const MOST_COMPARED: usize = 300;
const WIDTH: usize = 3;

/// The files that are on one side of a commit only.
pub struct Renames<'a> {
    repository: &'a Repository,
    candidates: Vec<File>,
    prints: HashMap<Oid, Vec<u64>>,
}

/// A file's distinct windows, sorted.
fn print(repository: &Repository, file: &File) -> Result<Vec<u64>, Error> {
    let text = Text::read(repository, file, Syntax::of(&file.path))?;
    let stream = if text.stream(Stream::Code).hashes.is_empty() {
        Stream::Comments
    } else {
        Stream::Code
    };
    let mut windows = text.stream(stream).windows(WIDTH);
    windows.sort_unstable();
    windows.dedup();
    Ok(windows)
}

/// How far two paths agree from their ends and from their starts: a move seldom changes both name and folder.
fn nearness(a: &[u8], b: &[u8]) -> (bool, bool, usize) {
    let head = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let tail = a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count();
    (name(a) == name(b), extension(a) == extension(b), head + tail)
}

impl<'a> Renames<'a> {
    pub fn among(repository: &'a Repository, candidates: Vec<File>) -> Self {
        Self {
            repository,
            candidates,
            prints: HashMap::new(),
        }
    }

    /// Fails when nothing is like the file, but a candidate that may have been cannot be read.
    pub fn find(&mut self, file: &File) -> Result<Option<File>, Error> {
        let mut candidates: Vec<&File> = self.candidates.iter().collect();
        candidates.sort_by_cached_key(|other| std::cmp::Reverse(nearness(&file.path, &other.path)));
        if let Some(same) = candidates.iter().find(|other| other.id == file.id) {
            return Ok(Some((*same).clone()));
        }
        if candidates.is_empty() {
            return Ok(None);
        }
        let own = print(self.repository, file)?;
        let (mut best, mut unread): (Option<(usize, &File)>, _) = (None, None);
        for other in candidates.into_iter().take(MOST_COMPARED) {
            let (same_name, same_extension, _) = nearness(&file.path, &other.path);
            if !same_name && best.is_some_and(|(_, best)| name(&best.path) == name(&file.path)) {
                break;
            }
            let theirs = match self.prints.entry(other.id) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => match print(self.repository, other) {
                    Ok(windows) => slot.insert(windows),
                    Err(error) => {
                        unread = unread.or(same_extension.then_some(error));
                        continue;
                    }
                },
            };
            let shared = own.iter().filter(|window| theirs.binary_search(window).is_ok()).count();
            let percent = 200 * shared / (own.len() + theirs.len()).max(1);
            // The same name is evidence too.
            if percent >= (if same_name { 30 } else { 50 }) && best.is_none_or(|(most, _)| percent > most) {
                best = Some((percent, other));
            }
        }
        match (best, unread) {
            (None, Some(error)) => Err(error),
            (best, _) => Ok(best.map(|(_, other)| other.clone())),
        }
    }
}

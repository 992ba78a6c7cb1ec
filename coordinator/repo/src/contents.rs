//! The submodules and the pins that a change moves, each with its history.

use polysect_engine::{CommitId, Dependency, Diff, Pin, PinPlace};
use polysect_store::diff::{self, Line};
use polysect_store::git::fields;
use polysect_store::mirror::Mirror;
use polysect_store::parts::read_diff;
use polysect_store::pin;

use crate::range;

/// Pins come first, since the user has named them.
pub fn dependencies(mirror: &Mirror, change: &Diff, submodules: bool, pins: &[Pin]) -> Vec<Dependency> {
    let mut moves = Vec::new();
    if !pins.is_empty() {
        let diff = read_diff(mirror, &change.from, &change.to, &["--no-renames", "-U0"]).unwrap_or_default();
        let files = diff::files(&diff);
        moves.extend(pins.iter().filter_map(|pin| {
            let file = files.iter().find(|file| diff::path(file.names) == pin.file)?;
            move_of_pin(pin, file)
        }));
    }
    if submodules {
        moves.extend(moves_of_submodules(mirror, change));
    }
    for moved in &mut moves {
        moved.added = range::between(mirror, &moved.from, &moved.to);
        moved.dropped = range::between(mirror, &moved.to, &moved.from);
    }
    moves
}

fn moved(path: String, pin: Option<PinPlace>, from: CommitId, to: CommitId) -> Dependency {
    Dependency {
        path,
        pin,
        from,
        to,
        added: None,
        dropped: None,
    }
}

/// A submodule whose commit the mirror lacks was never checked out, so it is left out.
fn moves_of_submodules(mirror: &Mirror, change: &Diff) -> Vec<Dependency> {
    let compare = mirror.git(["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none"]);
    let listing = compare.args([change.from.as_str(), change.to.as_str()]).unattended();
    let listing = listing.bytes().unwrap_or_default();
    let entries: Vec<&[u8]> = fields(&listing).collect();
    let read = |entry: &[&[u8]]| {
        let hashes = str::from_utf8(entry[0]).ok()?.strip_prefix(":160000 160000 ")?;
        let (from, to) = hashes.strip_suffix(" M")?.split_once(' ')?;
        let exists = mirror.git(["cat-file", "-e", to]).env("GIT_NO_LAZY_FETCH", "1");
        let path = String::from_utf8(entry[1].to_vec()).ok()?;
        (exists.unattended().succeeds().ok()?).then(|| moved(path, None, from.into(), to.into()))
    };
    entries.chunks_exact(2).filter_map(read).collect()
}

/// A word of a changed line that names a commit of the dependency.
struct Mention<'a> {
    word: &'a str,
    commit: &'a CommitId,
    /// In the old file.
    line: usize,
}

fn move_of_pin(pin: &Pin, file: &diff::File) -> Option<Dependency> {
    let (mut old, mut new) = (Vec::new(), Vec::new());
    for hunk in &file.hunks {
        // With no context, a hunk's removed lines come first.
        for (line, text) in (hunk.span.old_start as usize..).zip(hunk.body.split(|&byte| byte == b'\n')) {
            let mentions = pin::words(text).filter_map(|(_, word)| {
                let commit = pin.revisions.get(word)?;
                Some(Mention { word, commit, line })
            });
            match Line::of(&text[..text.len().min(1)]) {
                Line::Removed => old.extend(mentions),
                Line::Added => new.extend(mentions),
                _ => {}
            }
        }
    }
    // A tag's name may be another dependency's too, so a hash is preferred.
    let only_in = |ours: &[Mention], theirs: &[Mention]| {
        let own = (ours.iter()).filter(|ours| theirs.iter().all(|theirs| theirs.commit != ours.commit));
        own.min_by_key(|own| !own.commit.as_str().starts_with(own.word))
            .map(|own| own.commit.clone())
    };
    let (from, to) = (only_in(&old, &new)?, only_in(&new, &old)?);
    old.retain(|mention| *mention.commit == from);
    let place = PinPlace {
        words: old.iter().map(|mention| mention.word.to_owned()).collect(),
        lines: old.iter().map(|mention| mention.line).collect(),
    };
    Some(moved(pin.file.clone(), Some(place), from, to))
}

//! A diff as a model sees it: moved lines are marked, and only the parts most like the symptom are kept.

use std::collections::HashMap;

use polysect_repo::changes::Changes;
use polysect_repo::diff::{self, Line};
use polysect_repo::roles;
use polysect_store::git::GitError;
use polysect_text::count;

use crate::words::{Counts, Query};

const MOST_FILES_READ: usize = 400;
/// How many of the files that are left out get named.
const MOST_FILES_NAMED: usize = 5;
/// How far into a file's diff to look for a sign that it is binary or generated.
const FIRST_LINES: usize = 12;
/// A longer hunk is cut into pieces, so that a part of it can be shown.
const PIECE_LINES: usize = 60;
const LINE_CHARS: usize = 300;
/// With less room than this, changes get one line of context instead of three.
const TIGHT_BYTES: usize = 2000;
/// Added to every score, so that pieces with none of the symptom's words are still ranked by their files' roles.
const BASE_SCORE: f64 = 0.1;
/// The factor for a piece of docs, tests and the like.
const AUXILIARY_FACTOR: f64 = 0.25;

pub struct Excerpt {
    pub text: String,
    /// What there was no room for, in words. Empty if everything fits.
    pub left_out: String,
    /// The share of the changes that is shown.
    pub shown: f64,
}

impl Excerpt {
    /// The changes in at most about `room` bytes.
    pub fn of(changes: &Changes, query: &Query, room: usize) -> Result<Self, GitError> {
        let (generated, mut paths): (Vec<String>, Vec<String>) =
            changes.paths()?.into_iter().partition(|path| roles::is_generated(path));
        let mut material = Material {
            pieces: Vec::new(),
            hidden: generated,
            unread_files: paths.len().saturating_sub(MOST_FILES_READ),
        };
        if material.unread_files > 0 {
            let ranking = query.rank(paths, |path| query.counts([path]));
            let likeliest = ranking.into_iter().take(MOST_FILES_READ);
            paths = likeliest.map(|(path, _)| path).collect();
        }
        let context = if room < TIGHT_BYTES { 1 } else { 3 };
        material.add(&changes.diff(&paths, context)?);
        Ok(material.cut(query, room))
    }
}

/// A hunk, a part of a long hunk, or the news that a file is new, deleted, renamed or has another mode.
struct Piece {
    path: String,
    lines: Vec<String>,
    is_news: bool,
}

impl Piece {
    fn has_changes(&self) -> bool {
        self.is_news || self.lines.iter().any(|line| line.starts_with(['+', '-', '~']))
    }

    fn texts(&self) -> impl Iterator<Item = &String> {
        self.lines.iter().chain([&self.path])
    }

    /// A little more than it takes up in a prompt.
    fn bytes(&self) -> usize {
        self.texts().map(|text| text.len() + 4).sum()
    }
}

/// What an excerpt is chosen from.
#[derive(Default)]
struct Material {
    pieces: Vec<Piece>,
    /// The paths of binary and generated files.
    hidden: Vec<String>,
    /// How many files there were beyond [`MOST_FILES_READ`].
    unread_files: usize,
}

impl Material {
    fn add(&mut self, diff: &str) {
        for file in diff::files(diff.as_bytes()) {
            let text = String::from_utf8_lossy(file.text);
            let lines: Vec<&str> = text.strip_suffix('\n').unwrap_or(&text).lines().collect();
            let is_sign = |line: &&str| Line::of(line.as_bytes()) == Line::Binary || roles::has_generated_tag(line);
            if lines.iter().take(FIRST_LINES).any(is_sign) {
                self.hidden.push(file.label());
            } else {
                self.add_file(&file.label(), &lines);
            }
        }
    }

    fn add_file(&mut self, path: &str, lines: &[&str]) {
        let mut news = Vec::new();
        let mut hunks: Vec<Vec<String>> = Vec::new();
        for line in lines.iter().filter(|line| !line.is_empty()) {
            let shown: String = line.chars().take(LINE_CHARS).collect();
            match (Line::of(line.as_bytes()), hunks.last_mut()) {
                (Line::Hunk(_), _) => hunks.push(vec![shown]),
                (_, Some(hunk)) => hunk.push(shown),
                (Line::NewFile | Line::DeletedFile | Line::Rename | Line::NewMode, None) => {
                    news.push(format!("@@ {shown}"));
                }
                (_, None) => {}
            }
        }

        let piece = |lines: &[String], is_news| Piece {
            path: path.to_owned(),
            lines: lines.to_vec(),
            is_news,
        };
        if !news.is_empty() {
            self.pieces.push(piece(&news, true));
        }
        for lines in hunks.iter().flat_map(|hunk| hunk.chunks(PIECE_LINES)) {
            self.pieces.push(piece(lines, false));
        }
    }

    fn cut(mut self, query: &Query, room: usize) -> Excerpt {
        mark_moves(&mut self.pieces);
        self.pieces.retain(Piece::has_changes);

        let mut used = 0;
        let mut chosen = Vec::new();
        let mut dropped = Vec::new();
        for index in self.likeliest_first(query) {
            let piece = &self.pieces[index];
            if used + piece.bytes() <= room {
                used += piece.bytes();
                chosen.push(index);
            } else {
                dropped.push(piece);
            }
        }
        chosen.sort_unstable();

        let all: usize = self.pieces.iter().map(Piece::bytes).sum();
        let share = (used as f64 + 1.0) / (all as f64 + 1.0);
        Excerpt {
            text: self.text(&chosen),
            left_out: self.left_out(&dropped),
            shown: if self.unread_files > 0 { 0.0 } else { share },
        }
    }

    /// The indexes of the pieces.
    fn likeliest_first(&self, query: &Query) -> Vec<usize> {
        let counts: Vec<Counts> = self.pieces.iter().map(|piece| query.counts(piece.texts())).collect();
        let mut scores = query.scores(&counts);
        for (score, piece) in scores.iter_mut().zip(&self.pieces) {
            *score += BASE_SCORE;
            if roles::is_auxiliary(&piece.path) {
                *score *= AUXILIARY_FACTOR;
            }
        }
        let mut order: Vec<usize> = (0..scores.len()).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        order
    }

    fn text(&self, chosen: &[usize]) -> String {
        let mut text = String::new();
        let mut last_path = "";
        for piece in chosen.iter().map(|&index| &self.pieces[index]) {
            if piece.path != last_path {
                text += &format!("file {}\n", piece.path);
                last_path = &piece.path;
            }
            for line in &piece.lines {
                text += line;
                text.push('\n');
            }
        }
        if !self.hidden.is_empty() {
            let named = &self.hidden[..self.hidden.len().min(MOST_FILES_NAMED)];
            text += &format!("not shown, being binary or generated: {}\n", named.join(", "));
        }
        text
    }

    fn left_out(&self, dropped: &[&Piece]) -> String {
        let mut phrases = Vec::new();
        if !dropped.is_empty() {
            let mut paths: Vec<&str> = Vec::new();
            for piece in dropped {
                if paths.len() < MOST_FILES_NAMED && !paths.contains(&piece.path.as_str()) {
                    paths.push(&piece.path);
                }
            }
            let all = count(self.pieces.len(), "hunk");
            phrases.push(format!("{} of {all}, as in {}", dropped.len(), paths.join(", ")));
        }
        if self.unread_files > 0 {
            phrases.push(format!("{} that were not read", count(self.unread_files, "file")));
        }
        phrases.join(", and ")
    }
}

/// How often one line is removed, and how often it is added.
#[derive(Default)]
struct Tally {
    removed: usize,
    added: usize,
}

impl Tally {
    fn side(&mut self, is_added: bool) -> &mut usize {
        if is_added { &mut self.added } else { &mut self.removed }
    }
}

/// A line that is both removed and added, apart from white space, is shown once: with `~`, at its new place.
fn mark_moves(pieces: &mut [Piece]) {
    let mut moves = HashMap::<String, Tally>::new();
    for line in pieces.iter().flat_map(|piece| &piece.lines) {
        if let Some(code) = changed_code(line) {
            *moves.entry(code).or_default().side(line.starts_with('+')) += 1;
        }
    }
    // Only as many moved as there are pairs.
    for tally in moves.values_mut() {
        tally.removed = tally.removed.min(tally.added);
        tally.added = tally.removed;
    }

    for piece in pieces {
        piece.lines.retain_mut(|line| {
            let Some(tally) = changed_code(line).and_then(|code| moves.get_mut(&code)) else {
                return true;
            };
            let is_added = line.starts_with('+');
            let moves_left = tally.side(is_added);
            if *moves_left == 0 {
                return true;
            }
            *moves_left -= 1;
            if is_added {
                line.replace_range(..1, "~");
            }
            is_added
        });
    }
}

/// An added or removed line, without its sign and its white space.
fn changed_code(line: &str) -> Option<String> {
    Some(line.strip_prefix(['+', '-'])?.split_whitespace().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt(diff: &str, room: usize) -> Excerpt {
        let mut material = Material::default();
        material.add(diff);
        material.cut(&Query::new("the tax is rounded wrongly", ""), room)
    }

    #[test]
    fn a_line_that_only_moved_is_marked_so() {
        let diff =
            "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n-open( x )\n check()\n+  open(x)\n-old\n+new\n";
        let expected = "file f\n@@ -1,3 +1,3 @@\n check()\n~  open(x)\n-old\n+new\n";
        assert_eq!(excerpt(diff, 1000).text, expected);
    }

    #[test]
    fn a_rename_is_shown_under_the_new_name() {
        let diff = "diff --git a/f b/long\nsimilarity index 100%\nrename from f\nrename to long\n";
        let expected = "file long\n@@ rename from f\n@@ rename to long\n";
        assert_eq!(excerpt(diff, 1000).text, expected);
    }

    #[test]
    fn what_is_like_the_symptom_is_kept_and_the_rest_is_named() {
        let file = |name: &str, line: &str| format!("diff --git a/{name} b/{name}\n@@ -1 +1 @@\n+{line}\n");
        let files = [
            file("menu.c", "draw the menu again"),
            file("till.c", "round_tax(net)"),
            file("made.c", "// DO NOT EDIT round tax"),
        ];
        let excerpt = excerpt(&files.concat(), 60);
        let expected = "file till.c\n@@ -1 +1 @@\n+round_tax(net)\nnot shown, being binary or generated: made.c\n";
        assert_eq!(excerpt.text, expected);
        assert_eq!(excerpt.left_out, "1 of 2 hunks, as in menu.c");
    }
}

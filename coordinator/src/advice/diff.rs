//! A diff as a model sees it: moved lines marked, and cut down to the parts that are most like the symptom.

use std::collections::HashMap;

use polysect_store::git::fields;
use polysect_store::mirror::Mirror;
use polysect_text::count;

use super::paths::{is_beside_the_program, is_generated};
use super::words::{Field, Query};

const MOST_FILES: usize = 400;
/// A longer hunk is cut into pieces, so that a part of it can be shown.
const HUNK_LINES: usize = 60;
const LINE_CHARS: usize = 300;
/// With less room than this, changed lines matter more than those around them.
const TIGHT_BYTES: usize = 2000;

pub struct Excerpt {
    pub text: String,
    /// What there was no room for, in words; empty if nothing.
    pub left_out: String,
    /// The share of the changes that is shown.
    pub shown: f64,
}

struct Hunk {
    path: String,
    lines: Vec<String>,
}

fn squeezed(line: &str) -> String {
    line[1..].split_whitespace().collect()
}

/// Returns the hunks, and the files that are binary or say that they are generated.
fn parse(diff: &str) -> (Vec<Hunk>, Vec<String>) {
    let (mut hunks, mut unread) = (Vec::<Hunk>::new(), Vec::new());
    for file in format!("\n{diff}").split("\ndiff --git ").skip(1) {
        let header = file.lines().next().unwrap_or_default();
        let path = header.rsplit_once(" b/").map_or(header, |(_, path)| path).to_owned();
        let is_marked = |line: &str| line.contains("@generated") || line.contains("DO NOT EDIT");
        if file
            .lines()
            .take(12)
            .any(|line| line.starts_with("Binary files ") || is_marked(line))
        {
            unread.push(path);
            continue;
        }
        hunks.push(Hunk {
            path: path.clone(),
            lines: Vec::new(),
        });
        let mut started = false;
        for line in file.lines().skip(1).filter(|line| !line.is_empty()) {
            started |= line.starts_with("@@");
            let last = hunks.last_mut().expect("just pushed");
            if !last.lines.is_empty() && (line.starts_with("@@") || last.lines.len() >= HUNK_LINES) {
                hunks.push(Hunk {
                    path: path.clone(),
                    lines: Vec::new(),
                });
            }
            if started
                || ["new file", "deleted file", "rename ", "new mode"]
                    .iter()
                    .any(|start| line.starts_with(start))
            {
                let line: String = line.chars().take(LINE_CHARS).collect();
                hunks
                    .last_mut()
                    .expect("just pushed")
                    .lines
                    .push(if started { line } else { format!("@@ {line}") });
            }
        }
    }
    (hunks, unread)
}

/// A line that is both removed and added, apart from white space, is shown once with `~`, where it now stands.
fn mark_moves(hunks: &mut [Hunk]) {
    let mut counts = HashMap::<String, [usize; 2]>::new();
    let side = |line: &str| ['-', '+'].iter().position(|sign| line.starts_with(*sign));
    for line in hunks.iter().flat_map(|hunk| &hunk.lines) {
        side(line)
            .into_iter()
            .for_each(|side| counts.entry(squeezed(line)).or_default()[side] += 1);
    }
    counts.values_mut().for_each(|both| *both = [both[0].min(both[1]); 2]);
    for hunk in hunks {
        hunk.lines.retain_mut(|line| {
            let Some(side) = side(line) else { return true };
            let moves = &mut counts.get_mut(&squeezed(line)).expect("counted above")[side];
            let moved = *moves > 0;
            *moves -= usize::from(moved);
            if moved && side == 1 {
                line.replace_range(..1, "~");
            }
            !moved || side == 1
        });
    }
}

fn cut(mut hunks: Vec<Hunk>, mut unread: Vec<String>, unlisted: usize, query: &Query, room: usize) -> Excerpt {
    mark_moves(&mut hunks);
    hunks.retain(|hunk| {
        hunk.lines
            .iter()
            .any(|line| line.starts_with(['+', '-', '~']) || line.starts_with("@@ ") && !line.starts_with("@@ -"))
    });
    let fields: Vec<Field> = hunks
        .iter()
        .map(|hunk| query.field(hunk.lines.iter().chain([&hunk.path])))
        .collect();
    let scores = query.score(&fields);
    let worth = |place: usize| {
        (scores[place] + 0.1)
            * if is_beside_the_program(&hunks[place].path) {
                0.25
            } else {
                1.0
            }
    };
    let size = |place: usize| {
        hunks[place]
            .lines
            .iter()
            .chain([&hunks[place].path])
            .map(|line| line.len() + 4)
            .sum::<usize>()
    };
    let mut order: Vec<usize> = (0..hunks.len()).collect();
    order.sort_by(|&a, &b| worth(b).total_cmp(&worth(a)));
    let mut used = 0;
    let (mut chosen, dropped): (Vec<usize>, Vec<usize>) = order.into_iter().partition(|&place| {
        let fits = used + size(place) <= room;
        used += if fits { size(place) } else { 0 };
        fits
    });
    chosen.sort_unstable();

    let (mut text, mut path) = (String::new(), "");
    for hunk in chosen.iter().map(|&place| &hunks[place]) {
        if std::mem::replace(&mut path, &hunk.path) != hunk.path {
            text += &format!("file {}\n", hunk.path);
        }
        hunk.lines.iter().for_each(|line| text += &format!("{line}\n"));
    }
    let mut files: Vec<&str> = Vec::new();
    dropped.iter().for_each(|&place| {
        files.extend(Some(&*hunks[place].path).filter(|path| files.len() < 5 && !files.contains(path)))
    });
    unread.truncate(5);
    text += &if unread.is_empty() {
        String::new()
    } else {
        format!("not shown, being binary or generated: {}\n", unread.join(", "))
    };
    let left_out = [
        (!dropped.is_empty()).then(|| {
            format!(
                "{} of {}, as in {}",
                dropped.len(),
                count(hunks.len(), "hunk"),
                files.join(", ")
            )
        }),
        (unlisted > 0).then(|| format!("{} that were not read", count(unlisted, "file"))),
    ];
    let shown = if unlisted > 0 {
        0.0
    } else {
        (used as f64 + 1.0) / ((0..hunks.len()).map(size).sum::<usize>() as f64 + 1.0)
    };
    Excerpt {
        text,
        left_out: left_out.into_iter().flatten().collect::<Vec<_>>().join(", and "),
        shown,
    }
}

/// What changed between the commits, in at most about `room` bytes. With no `from`, the commit is a root.
pub fn excerpt(mirror: &Mirror, from: &str, to: &str, query: &Query, room: usize) -> anyhow::Result<Excerpt> {
    let commits = [from, to].into_iter().filter(|hash| !hash.is_empty());
    let git = |flags: &[&str]| {
        mirror
            .git([
                "-c",
                "core.quotePath=false",
                "diff-tree",
                "-r",
                "--root",
                "--no-commit-id",
            ])
            .args(flags)
            .args(commits.clone())
            .unattended()
    };
    let listed = git(&["--name-only", "-z"]).bytes()?;
    let (mut unread, mut paths): (Vec<String>, Vec<String>) = fields(&listed)
        .map(|path| String::from_utf8_lossy(path).into_owned())
        .partition(|path| is_generated(path));
    let unlisted = paths.len().saturating_sub(MOST_FILES);
    if unlisted > 0 {
        let fields: Vec<Field> = paths.iter().map(|path| query.field([path])).collect();
        let mut scored: Vec<(f64, String)> = query.score(&fields).into_iter().zip(paths).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        paths = scored.into_iter().take(MOST_FILES).map(|(_, path)| path).collect();
    }
    let diff = if paths.is_empty() {
        String::new()
    } else {
        git(&["-p", "-M", if room < TIGHT_BYTES { "-U1" } else { "-U3" }])
            .args(["--"])
            .args(&paths)
            .env("GIT_LITERAL_PATHSPECS", "1")
            .text()?
    };
    let (hunks, more) = parse(&diff);
    unread.extend(more);
    Ok(cut(hunks, unread, unlisted, query, room))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(diff: &str, room: usize) -> Excerpt {
        let (hunks, unread) = parse(diff);
        cut(hunks, unread, 0, &Query::new("the tax is rounded wrongly", ""), room)
    }

    #[test]
    fn a_line_that_only_moved_is_marked_so() {
        let diff =
            "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n-open( x )\n check()\n+  open(x)\n-old\n+new\n";
        assert_eq!(
            shown(diff, 1000).text,
            "file f\n@@ -1,3 +1,3 @@\n check()\n~  open(x)\n-old\n+new\n"
        );
    }

    #[test]
    fn what_is_like_the_symptom_is_kept_and_the_rest_is_named() {
        let file = |name: &str, line: &str| format!("diff --git a/{name} b/{name}\n@@ -1 +1 @@\n+{line}\n");
        let diff = [
            file("menu.c", "draw the menu again"),
            file("till.c", "round_tax(net)"),
            file("made.c", "// DO NOT EDIT round tax"),
        ]
        .concat();
        let excerpt = shown(&diff, 60);
        assert!(
            excerpt.text.contains("+round_tax")
                && !excerpt.text.contains("menu")
                && excerpt.text.ends_with("generated: made.c\n")
        );
        assert_eq!(excerpt.left_out, "1 of 2 hunks, as in menu.c");
    }
}

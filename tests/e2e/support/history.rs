//! Generated histories. Commit 0 is the root, tagged `good`; the last commit is `main`.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::json::{probes, text};
use super::shell::git;

/// Passes unless the bug is there.
pub const JUDGE: &str = "! grep -q broken state";
/// Fails while the library has a syntax error.
pub const BUILD: &str = "! grep -n 'syntax error' library";
pub const BUG: (&str, &str) = ("state", "broken\n");
/// A commit subject that would do harm if it were read as HTML or Markdown.
pub const HOSTILE: &str = "<img src=x onerror=document.title=1337> `` ` [a](b) @all </script>";

pub fn library() -> String {
    (1..=40).map(|line| format!("line {line}\n")).collect()
}

#[derive(Default)]
pub struct Plan {
    stream: String,
    pub size: usize,
}

pub struct History {
    pub path: PathBuf,
    hashes: Vec<String>,
}

impl Plan {
    pub fn new() -> Self {
        let mut plan = Self::default();
        plan.commit(
            &[],
            &[("state", "fine\n"), ("library", &library()), (".gitignore", "/out/\n")],
        );
        plan
    }

    /// The tree is the first parent's with these files. Empty text deletes one, and `commit HASH` is a submodule.
    pub fn commit(&mut self, parents: &[usize], files: &[(&str, &str)]) -> usize {
        let (number, message) = (self.size, format!("Change {}\n", self.size));
        self.stream += &format!("reset refs/heads/main\ncommit refs/heads/main\nmark :{}\n", number + 1);
        self.stream += &format!(
            "committer Dev <dev@example.org> {} +0000\ndata {}\n{message}",
            1_600_000_000 + number,
            message.len()
        );
        for (place, parent) in parents.iter().enumerate() {
            self.stream += &format!("{} :{}\n", if place == 0 { "from" } else { "merge" }, parent + 1);
        }
        for (path, text) in files
            .iter()
            .copied()
            .chain([("notes", message.as_str())].into_iter().filter(|_| files.is_empty()))
        {
            self.stream += &match text.strip_prefix("commit ") {
                _ if text.is_empty() => format!("D {path}\n"),
                Some(hash) => format!("M 160000 {hash} {path}\n"),
                None => format!(
                    "M {} inline {path}\ndata {}\n{text}\n",
                    if text.starts_with("#!") { 100755 } else { 100644 },
                    text.len()
                ),
            };
        }
        self.size += 1;
        number
    }

    /// Adds commits in a row up to number `last`, with changes at some numbers.
    pub fn line(mut self, last: usize, changes: &[(usize, (&str, &str))]) -> Self {
        for number in self.size..=last {
            let files: Vec<_> = changes
                .iter()
                .filter(|(at, _)| *at == number)
                .map(|(_, file)| *file)
                .collect();
            self.commit(&[number - 1], &files);
        }
        self
    }

    /// Commits `first..fix` do not build, and the faulty line moves on the way.
    pub fn unbuildable(first: usize, fix: usize, culprit: usize) -> Self {
        let (plain, shifted) = (library(), format!("heading\n{}", library()));
        let [early, late] = [&plain, &shifted].map(|text| text.replace("line 20\n", "syntax error\n"));
        Self::new().line(
            fix + 8,
            &[
                (first, ("library", &early)),
                (first + 2, ("library", &late)),
                (fix, ("library", &shifted)),
                (culprit, BUG),
            ],
        )
    }

    pub fn write(self, path: &Path) -> History {
        std::fs::create_dir_all(path).unwrap();
        git(path, "init -q -b main");
        std::fs::write(path.join(".git/stream"), self.stream).unwrap();
        git(
            path,
            "fast-import --quiet --force --export-marks=.git/marks <.git/stream",
        );
        let marks = std::fs::read_to_string(path.join(".git/marks")).unwrap();
        let hashes: Vec<String> = marks
            .lines()
            .map(|line| line.split_once(' ').unwrap().1.to_owned())
            .collect();
        git(path, &format!("tag good {} && git reset -q --hard", hashes[0]));
        History {
            path: path.to_owned(),
            hashes,
        }
    }
}

impl std::ops::Index<usize> for History {
    type Output = String;

    fn index(&self, number: usize) -> &String {
        &self.hashes[number]
    }
}

impl History {
    pub fn git(&self, line: &str) -> String {
        git(&self.path, line)
    }

    /// Checks that every probe of a result is good before the culprit, and bad from it on.
    #[track_caller]
    pub fn assert_verdicts(&self, result: &Value, culprit: usize) {
        for probe in probes(result) {
            let is_good = self.number(text(&probe["commit"])) < culprit;
            assert_eq!(probe["verdict"], if is_good { "good" } else { "bad" }, "{probe}");
        }
    }

    pub fn number(&self, hash: &str) -> usize {
        self.hashes.iter().position(|known| known == hash).unwrap()
    }
}

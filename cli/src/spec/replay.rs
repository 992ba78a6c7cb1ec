//! Reads a log of `git bisect`.

use std::path::Path;

use anyhow::Result;
use polysect_client::answers::Boundary;
use polysect_client::error::usage;
use polysect_proto::Answer;
use polysect_proto::answer::Kind;
use polysect_repo::user::Repo;

use crate::user_file;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Term {
    Old,
    New,
    Skip,
}

#[derive(Debug, Default)]
pub struct Replay {
    pub find_fix: bool,
    pub first_parent: bool,
    pub paths: Vec<String>,
    newer: Option<String>,
    older: Vec<String>,
    verdicts: Vec<(Term, String)>,
}

impl Replay {
    /// The bad end, and the good ones.
    pub fn ends(&self, find_fix: bool) -> (Option<String>, Vec<String>) {
        if find_fix {
            (self.older.first().cloned(), self.newer.iter().cloned().collect())
        } else {
            (self.newer.clone(), self.older.clone())
        }
    }

    /// The verdicts on commits other than the ends. The ends are tested, as in any bisect.
    pub fn answers(&self, find_fix: bool, repo: &Repo) -> Result<Vec<Answer>> {
        let boundary = Boundary::new(find_fix);
        let answer = |(term, commit): &(Term, String)| {
            let kind = match term {
                Term::Old => boundary.parent,
                Term::New => boundary.culprit,
                Term::Skip => Kind::Skip,
            };
            Ok(Answer {
                kind: kind.into(),
                commit: repo.commit("--replay", commit)?,
            })
        };
        self.verdicts.iter().map(answer).collect()
    }

    /// The first verdict of each kind gives an end, unless `start` named one.
    fn add(&mut self, term: Term, commit: String) {
        match term {
            Term::New if self.newer.is_none() => self.newer = Some(commit),
            Term::Old if self.older.is_empty() => self.older.push(commit),
            _ => self.verdicts.push((term, commit)),
        }
    }
}

pub fn read(path: &Path) -> Result<Replay> {
    let content = user_file::read("the log", path)?;
    parse(&String::from_utf8_lossy(&content)).map_err(|why| usage(format!("{}: {why}", path.display())))
}

fn parse(text: &str) -> Result<Replay, String> {
    let mut parser = Parser::default();
    for (number, line) in (1..).zip(text.lines()) {
        if parser.line(line.trim()).is_none() {
            return Err(format!("line {number} is not a line of `git bisect log`"));
        }
    }
    let replay = parser.replay;
    if replay.newer.is_none() && replay.older.is_empty() {
        return Err("it names no commit; `git bisect log` writes such a file".to_owned());
    }
    Ok(replay)
}

/// The words that this log uses besides `good` and `bad`.
struct Terms {
    old: String,
    new: String,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            old: "old".to_owned(),
            new: "new".to_owned(),
        }
    }
}

/// Its methods return None for a line that git would not write.
#[derive(Default)]
struct Parser {
    replay: Replay,
    terms: Terms,
    /// The hashes in the comments since the last verdict.
    noted: Vec<String>,
}

impl Parser {
    fn line(&mut self, line: &str) -> Option<()> {
        if line.is_empty() || line.starts_with('#') {
            self.noted.extend(noted_hash(line).map(str::to_owned));
            return Some(());
        }
        let command = line.strip_prefix("git bisect").or(line.strip_prefix("git-bisect"))?;
        let mut words = shell_words::split(command).ok()?.into_iter();
        let term = match words.next()?.as_str() {
            "start" => return self.start(words),
            "terms" | "next" | "reset" => return Some(()),
            word if word == self.terms.old => Term::Old,
            word if word == self.terms.new => Term::New,
            "good" => Term::Old,
            "bad" => Term::New,
            "skip" => Term::Skip,
            _ => return None,
        };
        for commit in words {
            self.replay.add(term, commit);
        }
        self.noted.clear();
        Some(())
    }

    /// Forgets all earlier commands, as git does.
    fn start(&mut self, mut words: impl Iterator<Item = String>) -> Option<()> {
        let mut replay = Replay::default();
        let mut terms = Terms::default();
        let mut ends = Vec::new();
        while let Some(word) = words.next() {
            let (flag, value) = match word.split_once('=') {
                Some((flag, value)) => (flag, Some(value.to_owned())),
                None => (word.as_str(), None),
            };
            match flag {
                "--" => replay.paths.extend(&mut words),
                "--first-parent" => replay.first_parent = true,
                "--term-old" | "--term-good" => terms.old = value.or_else(|| words.next())?,
                "--term-new" | "--term-bad" => terms.new = value.or_else(|| words.next())?,
                _ if flag.starts_with('-') => {}
                _ => ends.push(word),
            }
        }

        // git repeats the ends as they were typed, such as `HEAD`, and notes their hashes in the comments above.
        // Any words after the ends are paths.
        if (1..=ends.len()).contains(&self.noted.len()) {
            replay.paths.extend(ends.split_off(self.noted.len()));
            ends.clone_from(&self.noted);
        }
        let mut ends = ends.into_iter();
        replay.newer = ends.next();
        replay.older = ends.collect();
        replay.find_fix = terms.old == "broken" || terms.new == "fixed";
        (self.replay, self.terms) = (replay, terms);
        Some(())
    }
}

/// The hash in a comment such as `# bad: [4f2a9c1] Subject`.
fn noted_hash(comment: &str) -> Option<&str> {
    let (_, rest) = comment.split_once(": [")?;
    let (hash, _) = rest.split_once(']')?;
    Some(hash)
}

#[test]
fn the_ends_are_the_hashes_that_git_noted() {
    let log = [
        "# fixed: [aaa] x",
        "# broken: [bbb] y",
        "git bisect start '--term-new=fixed' '--term-old' 'broken' 'HEAD' 'v1' '--' 'a b'",
        "# fixed: [ccc] z",
        "git bisect fixed ccc",
        "git bisect skip ddd",
    ];
    let replay = parse(&log.join("\r\n")).unwrap();
    assert_eq!(replay.ends(replay.find_fix), (Some("bbb".into()), vec!["aaa".into()]));
    assert_eq!(replay.paths, ["a b"]);
    assert_eq!(replay.verdicts, [(Term::New, "ccc".into()), (Term::Skip, "ddd".into())]);
}

#[test]
fn a_line_that_git_would_not_write_is_refused_by_its_number() {
    let why = parse("git bisect start a b\n\nmake check\n").unwrap_err();
    assert_eq!(why, "line 3 is not a line of `git bisect log`");
}

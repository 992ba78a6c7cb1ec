//! Reads a log of `git bisect`, also one that was pasted into a mail or a tracker.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use polysect_client::error::usage;
use polysect_proto::answer::Kind;
use polysect_proto::{Answer, Verdict};
use polysect_repo::user::{Repo, paths};
use polysect_text::safe;
use regex::Regex;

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

    /// The marks on commits other than the ends. The ends are tested, as in any bisect.
    pub fn marks(&self, find_fix: bool, repo: &Repo) -> Result<BTreeMap<String, i32>> {
        let mark = |(term, commit): &(Term, String)| {
            let verdict = Verdict::bad_if((*term == Term::New) != find_fix);
            Ok((repo.commit("--replay", commit)?, verdict.into()))
        };
        self.verdicts
            .iter()
            .filter(|(term, _)| *term != Term::Skip)
            .map(mark)
            .collect()
    }

    pub fn skips(&self, repo: &Repo) -> Result<Vec<Answer>> {
        let skip = |(_, commit): &(Term, String)| {
            Ok(Answer {
                tests: Vec::new(),
                kind: Kind::Skip.into(),
                commit: repo.commit("--replay", commit)?,
            })
        };
        self.verdicts
            .iter()
            .filter(|(term, _)| *term == Term::Skip)
            .map(skip)
            .collect()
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

pub fn read(path: &Path, repo: &Repo) -> Result<Replay> {
    let content = user_file::read("the log", path)?;
    // As git does, a word after `start` that is no commit is taken for a path.
    let is_path = |word: &str| repo.commit("", word).is_err() && paths::is_tracked(repo, "HEAD", Path::new(word));
    parse(&String::from_utf8_lossy(&content), &is_path).map_err(|why| usage(format!("{}: {why}", path.display())))
}

fn parse(text: &str, is_path: &dyn Fn(&str) -> bool) -> Result<Replay, String> {
    let mut parser = Parser::default();
    let text = safe::text(&html_escape::decode_html_entities(text)).replace('\u{a0}', " ");
    for (number, line) in (1..).zip(text.lines()) {
        if parser.line(line, is_path).is_none() {
            return Err(format!("line {number} is not a line of `git bisect log`"));
        }
    }
    let replay = parser.finish();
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

impl Terms {
    fn get(&self, word: &str) -> Option<Term> {
        match word {
            _ if word == self.old => Some(Term::Old),
            _ if word == self.new => Some(Term::New),
            "good" => Some(Term::Old),
            "bad" => Some(Term::New),
            "skip" => Some(Term::Skip),
            _ => None,
        }
    }

    fn finds_fix(&self) -> bool {
        self.old == "broken" || self.new == "fixed"
    }
}

/// What a mail, a shell or a tracker puts before a line: quote marks, bullets, a prompt, tags or a time.
const MARGIN: &str = r"^(?:[^\p{L}\p{N}#]|\p{Lu}{1,3}>|<[^>]*>|\{[\w:=]+\}|\[code\]|\S+@\S+\$|[0-9][0-9:.TZ-]*[\s\]])*";
static COMMAND: LazyLock<Regex> = LazyLock::new(|| after_margin(r"git[ -]bisect\s+((?:'[^']*'|[^`<{\[#])*)"));
/// Such as `# bad: [4f2a9c1] Subject`. Markdown takes the `#` for a heading, and does not show it.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| after_margin(r"(#\s*[\w-]+|good|bad|skip): \[([0-9a-f]+)\]"));

fn after_margin(pattern: &str) -> Regex {
    Regex::new(&[MARGIN, pattern].concat()).expect("a valid pattern")
}

/// Lines that are no part of a log are passed over. Its methods return None for a command that git would not write.
#[derive(Default)]
struct Parser {
    replay: Replay,
    terms: Terms,
    /// The term and the hash of each comment since the last verdict.
    noted: Vec<(String, String)>,
}

impl Parser {
    fn line(&mut self, line: &str, is_path: &dyn Fn(&str) -> bool) -> Option<()> {
        if let Some(comment) = COMMENT.captures(line) {
            let term = comment[1].trim_start_matches('#').trim();
            self.noted.push((term.to_owned(), comment[2].to_owned()));
        }
        let Some(command) = COMMAND.captures(line) else {
            return Some(());
        };
        let (verb, rest) = command[1].split_once(' ').unwrap_or((&command[1], ""));
        let is_hash = |word: &str| word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let term = match self.terms.get(verb) {
            Some(term) => term,
            None if verb == "start" => return self.start(shell_words::split(rest).ok()?.into_iter(), is_path),
            None => return (!is_hash(rest.trim())).then_some(()),
        };
        let mut commits = shell_words::split(rest).ok()?;
        // A mail program may have moved the hash to the next line.
        if commits.is_empty() {
            commits.extend(self.noted.pop().map(|(_, hash)| hash));
        }
        for commit in commits {
            self.replay.add(term, commit);
        }
        self.noted.clear();
        Some(())
    }

    /// If there were no commands, the comments stand for them. git names the newer end first.
    fn finish(mut self) -> Replay {
        if self.replay.newer.is_some() || !self.replay.older.is_empty() {
            return self.replay;
        }
        let mut own_terms = self.noted.iter().map(|(word, _)| word);
        if let Some(new) = own_terms.find(|word| self.terms.get(word).is_none()) {
            let old = own_terms.find(|word| *word != new && *word != "skip");
            (self.terms.new, self.terms.old) = (new.clone(), old.cloned().unwrap_or_default());
        }
        self.replay.find_fix = self.terms.finds_fix();
        for (word, hash) in self.noted {
            if let Some(term) = self.terms.get(&word) {
                self.replay.add(term, hash);
            }
        }
        self.replay
    }

    /// Forgets all earlier commands, as git does.
    fn start(&mut self, mut words: impl Iterator<Item = String>, is_path: &dyn Fn(&str) -> bool) -> Option<()> {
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
                _ if is_path(&word) => replay.paths.push(word),
                _ => ends.push(word),
            }
        }

        // git repeats the ends as they were typed, such as `HEAD`, and notes their hashes in the comments above.
        // Any words after the ends are paths.
        if (1..=ends.len()).contains(&self.noted.len()) {
            replay.paths.extend(ends.split_off(self.noted.len()));
            ends = self.noted.drain(..).map(|(_, hash)| hash).collect();
        }
        let mut ends = ends.into_iter();
        replay.newer = ends.next();
        replay.older = ends.collect();
        replay.find_fix = terms.finds_fix();
        (self.replay, self.terms) = (replay, terms);
        Some(())
    }
}

#[test]
fn the_ends_are_the_hashes_that_git_noted() {
    let log = [
        "# fixed: [aaa] x",
        "# broken: [bbb] y",
        "git bisect start '--term-new=fixed' '--term-old' 'broken' 'HEAD' 'v1' '--' 'a *.[ch]'",
        "# fixed: [ccc] z",
        "git bisect fixed ccc",
        "git bisect skip ddd",
    ];
    let replay = parse(&log.join("\r\n"), &|_| false).unwrap();
    assert_eq!(replay.ends(replay.find_fix), (Some("bbb".into()), vec!["aaa".into()]));
    assert_eq!(replay.paths, ["a *.[ch]"]);
    assert_eq!(replay.verdicts, [(Term::New, "ccc".into()), (Term::Skip, "ddd".into())]);
}

#[test]
fn a_pasted_log_is_read_from_its_commands_or_else_its_comments() {
    for log in [
        "I ran git bisect.\n> git bisect start 'src'\n> > git bisect bad aa\nAB> git bisect good bb\n> git bisect good cc",
        "<pre>$ git bisect log\ngit&nbsp;bisect start &#39;aa&#39; &#39;bb&#39;\n&gt; git bisect good cc</pre>",
        "{code}git bisect start aa bb\n# good: [cc] A long\nsubject\n* `git bisect good`\ncc\n{code}",
        "    # slow: [aa] x\n    # fast: [bb] y\n    # fast: [cc] z\n    # first slow commit: [dd] w",
        "1. good: [bb] y\n2026-01-02T03:04:05Z # bad: [aa] x\ngood: [cc] z\nFixes: [dd]",
    ] {
        let replay = parse(log, &|word| word == "src").unwrap();
        assert_eq!(replay.ends(false), (Some("aa".into()), vec!["bb".into()]), "{log}");
        assert_eq!(replay.verdicts, [(Term::Old, "cc".into())], "{log}");
    }
}

#[test]
fn a_mistyped_mark_is_refused_by_its_line() {
    let why = parse("git bisect start a b\n\ngit bisect godo 4f2a9c1\n", &|_| false).unwrap_err();
    assert_eq!(why, "line 3 is not a line of `git bisect log`");
}

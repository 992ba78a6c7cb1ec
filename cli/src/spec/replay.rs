//! Reading a log of `git bisect`.

use std::path::Path;

use anyhow::Result;
use polysect_proto::{Answer, answer};

use crate::error::usage;
use crate::repo::Repo;
use crate::settings;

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

pub fn read(path: &Path) -> Result<Replay> {
    parse(&String::from_utf8_lossy(&settings::read("the log", path)?))
        .map_err(|why| usage(format!("{}: {why}", path.display())))
}

fn parse(text: &str) -> Result<Replay, String> {
    let (mut replay, mut terms) = (Replay::default(), ["old".to_owned(), "new".to_owned()]);
    // git notes the hashes of the ends in comments, and then repeats their names as they were typed.
    let mut noted = Vec::new();
    for (number, line) in (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty())
    {
        if line.starts_with('#') {
            noted.extend(
                line.split_once(": [")
                    .and_then(|(_, rest)| rest.split_once(']'))
                    .map(|(hash, _)| hash.to_owned()),
            );
            continue;
        }
        let wrong = || format!("line {number} is not a line of `git bisect log`");
        let command = line
            .strip_prefix("git bisect")
            .or(line.strip_prefix("git-bisect"))
            .ok_or_else(wrong)?;
        let mut words = shell_words::split(command).map_err(|_| wrong())?.into_iter();
        let term = match words.next().ok_or_else(wrong)?.as_str() {
            "start" => {
                (replay, terms) = (Replay::default(), ["old".to_owned(), "new".to_owned()]);
                let mut ends = Vec::new();
                while let Some(word) = words.next() {
                    let (flag, value) = word
                        .split_once('=')
                        .map_or((&*word, None), |(flag, value)| (flag, Some(value.to_owned())));
                    match flag {
                        "--" => replay.paths.extend(&mut words),
                        "--first-parent" => replay.first_parent = true,
                        "--term-old" | "--term-good" => terms[0] = value.or_else(|| words.next()).ok_or_else(wrong)?,
                        "--term-new" | "--term-bad" => terms[1] = value.or_else(|| words.next()).ok_or_else(wrong)?,
                        _ if flag.starts_with('-') => {}
                        _ => ends.push(word),
                    }
                }
                if (1..=ends.len()).contains(&noted.len()) {
                    replay.paths.extend(ends.split_off(noted.len()));
                    ends = noted.clone();
                }
                let mut ends = ends.into_iter();
                (replay.newer, replay.older, replay.find_fix) =
                    (ends.next(), ends.collect(), terms[0] == "broken" || terms[1] == "fixed");
                continue;
            }
            "terms" | "next" | "reset" => continue,
            word if word == terms[0] => Term::Old,
            word if word == terms[1] => Term::New,
            "good" => Term::Old,
            "bad" => Term::New,
            "skip" => Term::Skip,
            _ => return Err(wrong()),
        };
        for commit in words {
            match term {
                Term::New if replay.newer.is_none() => replay.newer = Some(commit),
                Term::Old if replay.older.is_empty() => replay.older.push(commit),
                _ => replay.verdicts.push((term, commit)),
            }
        }
        noted.clear();
    }
    if replay.newer.is_none() && replay.older.is_empty() {
        Err("it names no commit; `git bisect log` writes such a file".to_owned())
    } else {
        Ok(replay)
    }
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

    /// The verdicts on other commits than the ends, which are tested like any bisect's.
    pub fn answers(&self, find_fix: bool, repo: &Repo) -> Result<Vec<Answer>> {
        let answer = |(term, commit): &(Term, String)| {
            let kind = match term {
                Term::Skip => answer::Kind::Skip,
                term if (*term == Term::New) != find_fix => answer::Kind::Bad,
                _ => answer::Kind::Good,
            };
            Ok(Answer {
                kind: kind.into(),
                commit: repo.commit("--replay", commit)?,
            })
        };
        self.verdicts.iter().map(answer).collect()
    }
}

#[test]
fn the_ends_are_the_hashes_that_git_noted() {
    let log = "# fixed: [aaa] x\r\n# broken: [bbb] y\r\ngit bisect start '--term-new=fixed' '--term-old' 'broken' 'HEAD' 'v1' '--' 'a b'\r\n\
               # fixed: [ccc] z\r\ngit bisect fixed ccc\r\ngit bisect skip ddd\r\n";
    let replay = parse(log).unwrap();
    assert_eq!(replay.ends(replay.find_fix), (Some("bbb".into()), vec!["aaa".into()]));
    assert_eq!(
        (replay.paths, replay.verdicts),
        (
            vec!["a b".into()],
            vec![(Term::New, "ccc".into()), (Term::Skip, "ddd".into())]
        )
    );
    assert!(
        parse("git bisect start a b\nrm -rf x\n")
            .unwrap_err()
            .contains("line 2")
    );
}

//! The bundled sets. Each history is a program's harmless changes, shuffled, with one of its regressions among them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use polysect_store::git::git;
use polysect_text::key;
use serde::Deserialize;

use super::cases::Case;

macro_rules! programs {
    ($set:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../histories/", $set, "/", $name, ".toml")))),*]
    };
}

/// Each program's name and its text.
pub type Set = &'static [(&'static str, &'static str)];

pub const EVALUATION: Set = programs!("evaluation": "elevator", "logstat", "quiz", "thermostat", "till", "todo");
pub const TRAINING: Set =
    programs!("training": "bank", "converter", "library", "parking", "payroll", "shipping", "vending");

type Files = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Program {
    files: Files,
    change: Vec<Change>,
    regression: Vec<Regression>,
}

#[derive(Deserialize)]
struct Change {
    subject: String,
    edits: Vec<Edit>,
}

/// With no `old`, it appends.
#[derive(Deserialize)]
struct Edit {
    file: String,
    old: String,
    new: String,
}

#[derive(Deserialize)]
struct Regression {
    category: String,
    symptom: String,
    check: String,
    #[serde(flatten)]
    change: Change,
}

struct History {
    /// All but `repo` and `culprit`.
    case: Case,
    /// Each commit's subject and files.
    commits: Vec<(String, Files)>,
    culprit: usize,
}

impl Change {
    fn apply(&self, mut files: Files) -> Result<Files> {
        for Edit { file, old, new } in &self.edits {
            let text = files.entry(file.clone()).or_default();
            match text.matches(old).count() {
                _ if old.is_empty() => *text += new,
                1 => *text = text.replace(old, new),
                times => bail!("`{}` finds its place in {file} {times} times", self.subject),
            }
        }
        Ok(files)
    }
}

fn histories(set: Set, seed: u64) -> Result<Vec<History>> {
    let mut histories = Vec::new();
    for (program, text) in set {
        let Program {
            files,
            change,
            regression,
        } = toml::from_str(text)?;
        for (
            Regression {
                category,
                symptom,
                check,
                change: guilty,
            },
            number,
        ) in regression.into_iter().zip(1..)
        {
            let name = format!("{program}-{number}");
            let mut order: Vec<&Change> = change.iter().chain([&guilty]).collect();
            // Unlike a generator of random numbers, a hash stays the same in every version.
            order.sort_by_cached_key(|change| key([&seed.to_string(), &name, &change.subject]));
            let mut commits = vec![(format!("Add {program}"), files.clone())];
            for change in &order {
                commits.push((
                    change.subject.clone(),
                    change.apply(commits[commits.len() - 1].1.clone())?,
                ));
            }
            let culprit = 1 + order
                .iter()
                .position(|change| std::ptr::eq(*change, &guilty))
                .expect("it is among them");
            let (good, bad) = (vec!["good".to_owned()], "main".to_owned());
            let case = Case {
                name,
                category,
                symptom,
                test: check,
                good,
                bad,
                ..Case::default()
            };
            histories.push(History { case, commits, culprit });
        }
    }
    Ok(histories)
}

/// Makes a repository in `folder` for each history, with a `polysect.toml` that bisects it.
pub fn write(set: Set, seed: u64, folder: &Path) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for History { case, commits, culprit } in histories(set, seed)? {
        let (path, mut stream) = (folder.join(&case.name), String::new());
        let data = |text: &str| format!("data {}\n{text}\n", text.len());
        for ((subject, files), number) in commits.iter().zip(0..) {
            let time = 1_700_000_000 + 3600 * number;
            stream += &format!(
                "commit refs/heads/main\ncommitter polysect <> {time} +0000\n{}",
                data(subject)
            );
            files
                .iter()
                .for_each(|(name, text)| stream += &format!("M 644 inline {name}\n{}", data(text)));
            stream += if number == 0 {
                "reset refs/tags/good\nfrom refs/heads/main\n"
            } else {
                ""
            };
        }
        fs::create_dir_all(&path)?;
        git(
            &path,
            ["init", "--quiet", "--initial-branch=main", "--object-format=sha1"],
        )
        .bytes()?;
        git(&path, ["fast-import", "--quiet"]).input(stream).bytes()?;
        git(&path, ["reset", "--quiet", "--hard"]).bytes()?;
        let settings = BTreeMap::from([
            ("good", &case.good[0]),
            ("symptom", &case.symptom),
            ("test", &case.test),
        ]);
        fs::write(path.join("polysect.toml"), toml::to_string(&settings)?)?;
        let culprit = git(&path, ["rev-parse", &format!("main~{}", commits.len() - 1 - culprit)]).text()?;
        cases.push(Case {
            repo: case.name.clone(),
            culprit,
            ..case
        });
    }
    Ok(cases)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_evaluation_set_has_four_of_each_category_and_shares_no_program_with_the_training_set() {
        let (histories, mut tally) = (histories(EVALUATION, 0).unwrap(), BTreeMap::<_, usize>::new());
        histories
            .iter()
            .for_each(|history| *tally.entry(&history.case.category).or_default() += 1);
        assert_eq!(tally.into_values().collect::<Vec<_>>(), [4; 9]);
        assert!(EVALUATION.len() >= 6 && histories.iter().all(|history| history.commits.len() > 16));
        assert!(
            TRAINING
                .iter()
                .all(|(name, _)| EVALUATION.iter().all(|(other, _)| name != other))
        );
    }

    #[test]
    fn each_check_fails_from_its_culprit_on_and_says_nothing() {
        let folder = tempfile::tempdir().unwrap();
        for History { case, commits, culprit } in [EVALUATION, TRAINING]
            .into_iter()
            .flat_map(|set| histories(set, 0).unwrap())
        {
            let root = folder.path().join(&case.name);
            for (number, (subject, files)) in commits.iter().enumerate() {
                for (name, text) in files {
                    fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
                    fs::write(root.join(name), text).unwrap();
                }
                let ran = std::process::Command::new("sh")
                    .args(["-c", &case.test])
                    .current_dir(&root)
                    .output()
                    .unwrap();
                let expected = (Some((number >= culprit).into()), 0);
                assert_eq!(
                    (ran.status.code(), ran.stdout.len() + ran.stderr.len()),
                    expected,
                    "{}: {subject}",
                    case.name
                );
            }
        }
    }
}

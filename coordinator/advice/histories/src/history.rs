//! A history: a program's harmless changes, shuffled, with one of its regressions among them.

use polysect_text::key;

use crate::error::HistoryError;
use crate::program::{BadChange, Change, Files, Program, Set};

/// The failure that a history is about.
pub struct Regression {
    /// The program's name and a number, such as `till-3`.
    pub name: String,
    pub category: String,
    pub symptom: String,
    /// A shell line that fails from the culprit on.
    pub test: String,
}

pub struct Commit {
    pub subject: String,
    pub files: Files,
}

pub struct History {
    pub regression: Regression,
    /// Oldest first.
    pub commits: Vec<Commit>,
    /// An index into `commits`.
    pub culprit: usize,
}

/// One history for each regression of each program.
pub fn all(set: Set, seed: u64) -> Result<Vec<History>, HistoryError> {
    let mut histories = Vec::new();
    for (program_name, text) in set.programs() {
        let program: Program = toml::from_str(text)?;
        for (number, bad) in (1..).zip(&program.bad_changes) {
            let name = format!("{program_name}-{number}");
            histories.push(shuffle(&program, program_name, bad, name, seed)?);
        }
    }
    Ok(histories)
}

fn shuffle(
    program: &Program,
    program_name: &str,
    bad: &BadChange,
    name: String,
    seed: u64,
) -> Result<History, HistoryError> {
    let mut order: Vec<&Change> = program.changes.iter().chain([&bad.change]).collect();
    // A hash gives the same order in every version, which a generator of random numbers would not.
    order.sort_by_cached_key(|change| key([&seed.to_string(), &name, &change.subject]));

    let mut files = program.files.clone();
    let mut commits = vec![Commit {
        subject: format!("Add {program_name}"),
        files: files.clone(),
    }];
    let mut culprit = 0;
    for change in order {
        if std::ptr::eq(change, &bad.change) {
            culprit = commits.len();
        }
        change.apply(&mut files)?;
        commits.push(Commit {
            subject: change.subject.clone(),
            files: files.clone(),
        });
    }
    let regression = Regression {
        name,
        category: bad.category.clone(),
        symptom: bad.symptom.clone(),
        test: bad.check.clone(),
    };
    Ok(History {
        regression,
        commits,
        culprit,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fs;
    use std::process::Command;

    use super::*;

    #[test]
    fn the_evaluation_set_has_four_of_each_category_and_shares_no_program_with_the_training_set() {
        let histories = all(Set::Evaluation, 0).unwrap();
        let mut tally = BTreeMap::<_, usize>::new();
        for history in &histories {
            *tally.entry(&history.regression.category).or_default() += 1;
            assert!(history.commits.len() > 16);
        }
        assert_eq!(tally.into_values().collect::<Vec<_>>(), [4; 9]);

        let evaluated = Set::Evaluation.programs();
        assert!(evaluated.len() >= 6);
        for (name, _) in Set::Training.programs() {
            assert!(evaluated.iter().all(|(other, _)| name != other), "{name} is in both");
        }
    }

    #[test]
    fn each_check_fails_from_its_culprit_on_and_says_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let sets = [Set::Evaluation, Set::Training].map(|set| all(set, 0).unwrap());
        for history in sets.iter().flatten() {
            let Regression { name, test, .. } = &history.regression;
            let root = folder.path().join(name);
            for (number, Commit { subject, files }) in history.commits.iter().enumerate() {
                for (path, text) in files {
                    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
                    fs::write(root.join(path), text).unwrap();
                }
                let ran = Command::new("sh")
                    .args(["-c", test])
                    .current_dir(&root)
                    .output()
                    .unwrap();
                let status = i32::from(number >= history.culprit);
                assert_eq!(ran.status.code(), Some(status), "{name}: {subject}");
                assert!(ran.stdout.is_empty() && ran.stderr.is_empty(), "{name}: {subject}");
            }
        }
    }
}

//! Writes histories as git repositories.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use polysect_store::git::git;

use crate::error::HistoryError;
use crate::history::{self, Commit, History, Regression};
use crate::program::Set;

/// The tag on each history's first commit.
pub const GOOD: &str = "good";
/// Each history's branch.
pub const BAD: &str = "main";

/// Dates are fixed, so that a seed always gives the same hashes.
const FIRST_COMMIT_TIME: usize = 1_700_000_000;

/// A repository, in a folder with the regression's name.
pub struct Written {
    pub regression: Regression,
    /// A whole hash.
    pub culprit: String,
}

/// Makes a repository in `folder` for each history, with a `polysect.toml` that bisects it.
pub fn write(set: Set, seed: u64, folder: &Path) -> Result<Vec<Written>, HistoryError> {
    let histories = history::all(set, seed)?;
    histories.into_iter().map(|each| write_one(each, folder)).collect()
}

fn write_one(history: History, folder: &Path) -> Result<Written, HistoryError> {
    let regression = history.regression;
    let path = folder.join(&regression.name);
    fs::create_dir_all(&path)?;
    let branch = format!("--initial-branch={BAD}");
    git(&path, ["init", "--quiet", &branch, "--object-format=sha1"]).bytes()?;
    let stream = import_stream(&history.commits);
    git(&path, ["fast-import", "--quiet"]).input(stream).bytes()?;
    git(&path, ["reset", "--quiet", "--hard"]).bytes()?;

    let settings = BTreeMap::from([
        ("good", GOOD),
        ("symptom", &regression.symptom),
        ("test", &regression.test),
    ]);
    fs::write(path.join("polysect.toml"), toml::to_string(&settings)?)?;

    let steps_back = history.commits.len() - 1 - history.culprit;
    let culprit = git(&path, ["rev-parse", &format!("{BAD}~{steps_back}")]).text()?;
    Ok(Written { regression, culprit })
}

/// The input for `git fast-import`.
fn import_stream(commits: &[Commit]) -> String {
    let data = |text: &str| format!("data {}\n{text}\n", text.len());
    let mut stream = String::new();
    for (number, commit) in commits.iter().enumerate() {
        let time = FIRST_COMMIT_TIME + 3600 * number;
        stream += &format!("commit refs/heads/{BAD}\ncommitter polysect <> {time} +0000\n");
        stream += &data(&commit.subject);
        for (path, text) in &commit.files {
            stream += &format!("M 644 inline {path}\n{}", data(text));
        }
        if number == 0 {
            stream += &format!("reset refs/tags/{GOOD}\nfrom refs/heads/{BAD}\n");
        }
    }
    stream
}

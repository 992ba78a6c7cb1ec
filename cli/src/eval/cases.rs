//! A set of cases: generated, read from a file, or taken from finished bisects.

use std::path::Path;

use anyhow::Result;
use polysect_client::error::usage;
use polysect_client::facts;
use polysect_client::kept::StepFiles;
use polysect_histories::{BAD, GOOD, Set, Written};
use polysect_proto::{Probe, Status, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::session::Session;
use crate::terminal::print;
use crate::{user_file, values};

/// One line of a set's file.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub name: String,
    pub category: String,
    /// A URL, or a path from the file's folder.
    pub repo: String,
    #[serde(deserialize_with = "values::list")]
    pub good: Vec<String>,
    pub bad: String,
    pub find_fix: bool,
    pub first_parent: bool,
    pub culprit: String,
    pub symptom: String,
    /// With none, results follow from the culprit, and a failure prints `output`.
    pub test: String,
    pub output: String,
}

/// Makes a repository in `folder` for each case.
pub fn generate(set: Set, seed: u64, folder: &Path) -> Result<Vec<Case>> {
    let to_case = |Written { regression, culprit }| Case {
        repo: regression.name.clone(),
        name: regression.name,
        category: regression.category,
        good: vec![GOOD.to_owned()],
        bad: BAD.to_owned(),
        culprit,
        symptom: regression.symptom,
        test: regression.test,
        ..Case::default()
    };
    let written = polysect_histories::write(set, seed, folder)?;
    Ok(written.into_iter().map(to_case).collect())
}

pub fn read(path: &Path) -> Result<Vec<Case>> {
    let content = user_file::read("the set", path)?;
    let mut cases = Vec::new();
    for (number, line) in (1..).zip(String::from_utf8_lossy(&content).lines()) {
        if line.trim().is_empty() {
            continue;
        }
        let mut case = parse(line).map_err(|why| usage(format!("{}, line {number}: {why}", path.display())))?;
        if case.name.is_empty() {
            case.name = format!("line {number}");
        }
        cases.push(case);
    }
    Ok(cases)
}

fn parse(line: &str) -> Result<Case, String> {
    let object: Map<String, Value> = serde_json::from_str(line).map_err(|_| "each line must be one JSON object")?;
    let case: Case = serde_json::from_value(object.into()).map_err(|error| error.to_string())?;
    let required = [
        ("repo", &case.repo),
        ("good", &case.good.concat()),
        ("culprit", &case.culprit),
        ("symptom", &case.symptom),
    ];
    match required.iter().find(|(_, text)| text.trim().is_empty()) {
        Some((field, _)) => Err(format!("`{field}` is missing")),
        None => Ok(case),
    }
}

/// The latest verified bisect for each culprit. A second one would count the same question twice.
pub async fn own(session: &Session) -> Result<Vec<Case>> {
    let mut cases: Vec<Case> = Vec::new();
    for status in session.list().await?.iter().filter(|status| status.verified) {
        match from_bisect(session, &status.id).await {
            Ok(case) if cases.iter().any(|other| other.culprit == case.culprit) => {}
            Ok(case) => cases.push(case),
            Err(error) => print::warn(&format!("bisect {} is left out", status.id), &error),
        }
    }
    Ok(cases)
}

async fn from_bisect(session: &Session, id: &str) -> Result<Case> {
    let status = session.get(id).await?;
    let spec = status.spec();
    let culprit = status.culprit.clone().unwrap_or_default().hash;
    let repo = session.repo_of(&status)?;
    repo.commit("its culprit", &culprit)?;

    let at_bad_end = trusted(&status, Verdict::Bad).find(|probe| probe.commit == spec.bad && facts::is_step(probe));
    let output = match at_bad_end {
        Some(step) => StepFiles::new(&session.connection, id).tail(step, usize::MAX).await?,
        None => String::new(),
    };
    let mut good = spec.good.clone();
    // `--good auto` leaves no end in the spec.
    if good.is_empty() {
        let oldest = trusted(&status, Verdict::Good).min_by_key(|probe| probe.place);
        good.extend(oldest.map(|probe| probe.commit.clone()));
    }
    Ok(Case {
        name: status.id.clone(),
        category: spec.source().name.clone(),
        repo: repo.location,
        good,
        bad: spec.bad.clone(),
        find_fix: spec.find_fix,
        first_parent: spec.first_parent,
        culprit,
        symptom: spec.symptom_or_test(),
        test: String::new(),
        output,
    })
}

/// The observations with this verdict that fit the culprit.
fn trusted(status: &Status, verdict: Verdict) -> impl Iterator<Item = &Probe> {
    let is_trusted = move |probe: &&Probe| probe.counts && probe.agrees && probe.verdict() == verdict;
    status.probes.iter().filter(is_trusted)
}

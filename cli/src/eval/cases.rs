//! A set of cases: from a file or from finished bisects, and made ready for a trial.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use polysect_proto::{BisectId, Source, Spec, Status, Verdict};
use polysect_store::git::{REPOSITORY_VARIABLES, git};
use polysect_text::key;
use serde::{Deserialize, Serialize};

use crate::commands::output;
use crate::error::{explain, usage};
use crate::repo::{self, Repo};
use crate::session::Session;
use crate::{settings, show, values};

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

pub struct Ready {
    /// With whole hashes.
    pub case: Case,
    pub spec: Spec,
    mirror: PathBuf,
    /// Each commit's exit status and output.
    results: HashMap<String, (u32, String)>,
}

pub fn read(path: &Path) -> Result<Vec<Case>> {
    let text = String::from_utf8_lossy(&settings::read("the set", path)?).into_owned();
    let case = |(line, number): (&str, usize)| {
        let wrong = |why: String| usage(format!("{}, line {number}: {why}", path.display()));
        let object: serde_json::Map<_, _> =
            serde_json::from_str(line).map_err(|_| wrong("each line must be one JSON object".to_owned()))?;
        let case: Case = serde_json::from_value(object.into()).map_err(|error| wrong(error.to_string()))?;
        let needed = [
            ("repo", &case.repo),
            ("good", &case.good.concat()),
            ("culprit", &case.culprit),
            ("symptom", &case.symptom),
        ];
        match needed.iter().find(|(_, text)| text.trim().is_empty()) {
            Some((field, _)) => Err(wrong(format!("`{field}` is missing"))),
            None if case.name.is_empty() => Ok(Case {
                name: format!("line {number}"),
                ..case
            }),
            None => Ok(case),
        }
    };
    text.lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty())
        .map(case)
        .collect()
}

async fn of_bisect(session: &Session, status: &Status) -> Result<Case> {
    let status = session
        .call(async |coordinator| coordinator.bisects().get(BisectId { id: status.id.clone() }).await)
        .await?;
    let (spec, culprit) = (status.spec(), status.culprit.clone().unwrap_or_default().hash);
    let repo = session.repo_of(&status)?;
    repo.commit("its culprit", &culprit)?;
    let with = |verdict: Verdict| {
        status
            .probes
            .iter()
            .filter(move |probe| probe.counts && probe.agrees && probe.verdict() == verdict)
    };
    let output = match with(Verdict::Bad).find(|probe| probe.commit == spec.bad && probe.number > 0) {
        Some(failed) => output::tail(session, &status, failed, usize::MAX).await?,
        None => String::new(),
    };
    // `--good auto` leaves no end in the spec.
    let oldest = with(Verdict::Good)
        .min_by_key(|probe| probe.place)
        .map(|probe| probe.commit.clone());
    Ok(Case {
        name: status.id.clone(),
        category: spec.source().name.clone(),
        repo: repo.location,
        good: if spec.good.is_empty() {
            oldest.into_iter().collect()
        } else {
            spec.good.clone()
        },
        bad: spec.bad.clone(),
        find_fix: spec.find_fix,
        first_parent: spec.first_parent,
        symptom: spec.symptom_or_test(),
        test: String::new(),
        culprit,
        output,
    })
}

/// The latest verified bisect for each culprit. A second one would count the same question twice.
pub async fn own(session: &Session) -> Result<Vec<Case>> {
    let mut cases: Vec<Case> = Vec::new();
    for status in session.list().await?.iter().filter(|status| status.verified) {
        match of_bisect(session, status).await {
            Ok(case) if cases.iter().any(|other| other.culprit == case.culprit) => {}
            Ok(case) => cases.push(case),
            Err(error) => say!(
                "warning: bisect {} is left out: {}",
                status.id,
                show::line(&explain(&error).1)
            ),
        }
    }
    Ok(cases)
}

impl Case {
    /// `base` is what a relative `repo` counts from. The mirror is made in `scratch`.
    pub fn prepare(self, base: &Path, state_dir: &Path, scratch: &Path) -> Result<Ready> {
        let location = if repo::is_url(&self.repo) {
            self.repo.clone()
        } else {
            values::anchored(base, &self.repo).to_string_lossy().into_owned()
        };
        let repo = Repo::open(&location, state_dir, false)?;
        let good = self
            .good
            .iter()
            .map(|end| repo.commit("good", end))
            .collect::<Result<_>>()?;
        let bad = repo.commit("bad", if self.bad.is_empty() { "HEAD" } else { &self.bad })?;
        let category = if self.category.is_empty() {
            repo.name()
        } else {
            self.category.clone()
        };
        let case = Self {
            good,
            bad,
            category,
            culprit: repo.commit("culprit", &self.culprit)?,
            ..self
        };
        let spec = Spec {
            source: Some(Source {
                key: repo.key(),
                shallow: repo.shallow(),
                ..Source::default()
            }),
            good: case.good.clone(),
            bad: case.bad.clone(),
            find_fix: case.find_fix,
            first_parent: case.first_parent,
            symptom: case.symptom.clone(),
            confidence: 0.99,
            no_repair: true,
            ..Spec::default()
        };
        let mirror = repo.mirror(scratch)?.path().to_owned();
        polysect_coordinator::trial::check(scratch, &spec, &case.culprit).map_err(|error| usage(error.to_string()))?;
        Ok(Ready {
            case,
            spec,
            mirror,
            results: HashMap::new(),
        })
    }
}

impl Ready {
    /// Equal for cases that ask the same, wherever their repositories lie.
    pub fn key(&self) -> String {
        let case = Case {
            name: String::new(),
            category: String::new(),
            repo: String::new(),
            ..self.case.clone()
        };
        key([serde_json::to_string(&case).expect("plain data")])
    }

    /// Runs the case's test in a fresh checkout, once for each commit.
    pub fn test(&mut self, commit: &str) -> Result<(u32, String)> {
        if !self.results.contains_key(commit) {
            let (checkout, log) = (tempfile::tempdir()?, tempfile::NamedTempFile::new()?);
            git(checkout.path(), ["init", "--quiet", "--object-format=sha1"]).bytes()?;
            let objects = self.mirror.join("objects");
            std::fs::write(
                checkout.path().join(".git/objects/info/alternates"),
                objects.as_os_str().as_encoded_bytes(),
            )?;
            git(checkout.path(), ["checkout", "--quiet", "--detach", commit]).bytes()?;
            let mut command = Command::new("sh");
            command
                .args(["-c", "--", &self.case.test])
                .current_dir(&checkout)
                .env("BISECT_COMMIT", commit);
            let keys = crate::spec::advice::key_variables();
            for name in REPOSITORY_VARIABLES
                .into_iter()
                .chain(["POLYSECT_LLM_KEY"])
                .chain(keys.iter().map(String::as_str))
            {
                command.env_remove(name);
            }
            let ended = command
                .stdin(Stdio::null())
                .stdout(log.as_file().try_clone()?)
                .stderr(log.as_file().try_clone()?)
                .status()?;
            let output = String::from_utf8_lossy(&std::fs::read(&log)?).into_owned();
            let status = ended
                .code()
                .or(std::os::unix::process::ExitStatusExt::signal(&ended).map(|signal| 128 + signal));
            self.results
                .insert(commit.to_owned(), (status.unwrap_or(255) as u32, output));
        }
        Ok(self.results[commit].clone())
    }
}

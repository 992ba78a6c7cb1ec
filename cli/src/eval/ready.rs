//! A case that is ready for trials: its revisions are resolved, and its test can be run at any commit.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use polysect_client::error::usage;
use polysect_client::model_key;
use polysect_coordinator::trial::{self, Score};
use polysect_proto::{Model, Source, Spec};
use polysect_repo::user::location::is_url;
use polysect_repo::user::{Repo, mirror};
use polysect_store::git::REPOSITORY_VARIABLES;
use polysect_store::mirror::Mirror;
use polysect_text::key;

use super::cases::Case;
use crate::{repository, values};

/// A test's exit status and output.
type Outcome = (u32, String);

pub struct Ready {
    /// With whole hashes.
    pub case: Case,
    spec: Spec,
    mirror: Mirror,
    /// By commit. The test runs once at each, however many models and ways ask for it.
    outcomes: HashMap<String, Outcome>,
}

impl Ready {
    /// `base` is what a relative `repo` counts from. The mirror is made in `scratch`.
    pub fn new(mut case: Case, base: &Path, state_dir: &Path, scratch: &Path) -> Result<Self> {
        let location = if is_url(&case.repo) {
            case.repo.clone()
        } else {
            values::anchored(base, &case.repo).to_string_lossy().into_owned()
        };
        let repo = repository::open(&location, state_dir)?;
        for end in &mut case.good {
            *end = repo.commit("good", end)?;
        }
        case.bad = repo.commit("bad", if case.bad.is_empty() { "HEAD" } else { &case.bad })?;
        case.culprit = repo.commit("culprit", &case.culprit)?;
        if case.category.is_empty() {
            case.category = repo.name();
        }

        let spec = spec(&case, &repo);
        let mirror = mirror::update(&repo, scratch)?;
        trial::check(scratch, &spec, &case.culprit).map_err(|error| usage(error.to_string()))?;
        Ok(Self {
            case,
            spec,
            mirror,
            outcomes: HashMap::new(),
        })
    }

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

    pub async fn try_model(&mut self, model: &Model, scratch: &Path) -> Result<Score> {
        let case = &self.case;
        let spec = Spec {
            model: Some(model.clone()),
            ..self.spec.clone()
        };
        let mut test_once = |commit: &str| {
            if !self.outcomes.contains_key(commit) {
                let outcome = run_test(&case.test, &self.mirror, commit)?;
                self.outcomes.insert(commit.to_owned(), outcome);
            }
            Ok(self.outcomes[commit].clone())
        };
        let test = (!case.test.is_empty()).then_some(&mut test_once as trial::Test);
        let key = model_key::for_url(&model.url);
        trial::run(scratch, &spec, &key, &case.culprit, &case.output, test).await
    }
}

fn spec(case: &Case, repo: &Repo) -> Spec {
    let source = Source {
        key: repo.key(),
        shallow: repo.shallow(),
        ..Source::default()
    };
    Spec {
        source: Some(source),
        good: case.good.clone(),
        bad: case.bad.clone(),
        find_fix: case.find_fix,
        first_parent: case.first_parent,
        symptom: case.symptom.clone(),
        confidence: 0.99,
        no_repair: true,
        ..Spec::default()
    }
}

/// Runs the test in a fresh checkout.
fn run_test(test: &str, mirror: &Mirror, commit: &str) -> Result<Outcome> {
    let checkout = tempfile::tempdir()?;
    mirror::check_out(mirror, commit, checkout.path())?;

    let mut command = Command::new("sh");
    command
        .args(["-c", "--", test])
        .current_dir(&checkout)
        .env("BISECT_COMMIT", commit);
    let key_variables = model_key::provider_variables().chain([model_key::OWN_VARIABLE]);
    for name in key_variables.chain(REPOSITORY_VARIABLES) {
        command.env_remove(name);
    }
    let log = tempfile::NamedTempFile::new()?;
    let ended = command
        .stdin(Stdio::null())
        .stdout(log.as_file().try_clone()?)
        .stderr(log.as_file().try_clone()?)
        .status()?;

    let as_in_a_shell = ended.code().or(ended.signal().map(|signal| 128 + signal));
    let output = String::from_utf8_lossy(&std::fs::read(&log)?).into_owned();
    Ok((as_in_a_shell.unwrap_or(255) as u32, output))
}

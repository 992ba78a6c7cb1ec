//! A model's trial on one history with a known culprit, in several ways. All but the plain way drive the engine.

mod examiner;
mod plain;
mod score;
mod search;

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use polysect_engine::{Mark, TopicKind};
use polysect_proto::{Spec, Steps};

use examiner::Examiner;
pub use score::{Asked, Attempt, Score, Test};

/// Whether a trial could start.
pub fn check(folder: &Path, spec: &Spec, culprit: &str) -> Result<()> {
    Examiner::new(folder, spec, "", culprit).map(drop)
}

/// `folder` holds `mirrors`, with the spec's source. With no `test`, results follow from the culprit, and a failure
/// prints `failure`.
pub async fn run(
    folder: &Path,
    spec: &Spec,
    model_key: &str,
    culprit: &str,
    failure: &str,
    test: Option<Test<'_>>,
) -> Result<Score> {
    let mut examiner = Examiner::new(folder, spec, model_key, culprit)?;
    let nodes = 0..examiner.truth.changed.len() as u32;
    let bad_nodes = nodes.filter(|&node| examiner.truth.mark(TopicKind::Range, node) == Mark::Bad);
    let bad: HashSet<String> = bad_nodes.map(|node| examiner.range.commit(node).to_string()).collect();
    let replay = &mut |commit: &str| {
        Ok(if bad.contains(commit) {
            (1, failure.to_owned())
        } else {
            (0, String::new())
        })
    };
    let test: Test = match test {
        Some(test) => test,
        None => replay,
    };

    let alone = Spec {
        steps: None,
        ..spec.clone()
    };
    let merged = Spec {
        steps: Some(Steps {
            test: "test".to_owned(),
            ..Steps::default()
        }),
        ..spec.clone()
    };
    let tests_only = Spec {
        model: None,
        ..merged.clone()
    };
    Ok(Score {
        plain: plain::bisect(&mut examiner).await?,
        alone: search::bisect(&mut examiner, folder, &alone, test).await?,
        merged: search::bisect(&mut examiner, folder, &merged, test).await?,
        tests_only: search::bisect(&mut examiner, folder, &tests_only, test).await?,
    })
}

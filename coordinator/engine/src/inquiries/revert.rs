//! `--verify-revert` and `--all`: tests the newer end without the culprit's change.

use polysect_search::{Assessment, Node, Side};

use super::lookups::{Diff, LookedUp, Lookup, Lookups};
use super::progress::Progress;
use super::trial::{Trial, TrialResult};
use crate::case::Case;
use crate::ids::CommitId;
use crate::spec::{Overlay, OverlayKind};

#[derive(Clone, Debug, PartialEq)]
pub enum RevertResult {
    Mends,
    /// There is a second cause. With the digest of the revert, which a search for that cause needs.
    DoesNotMend(String),
    DoesNotApply,
    Untestable,
}

pub struct Revert<'a> {
    case: Case<'a>,
    /// From the culprit back to its first parent. None for a root commit.
    diff: Option<Diff>,
}

/// `digest` is that of the patch which undoes `culprit`.
pub fn overlay(culprit: &CommitId, digest: &str) -> Overlay {
    Overlay {
        kind: OverlayKind::Revert,
        content: digest.to_owned(),
        name: format!("the revert of {}", culprit.short()),
    }
}

impl<'a> Revert<'a> {
    pub fn new(case: Case<'a>, culprit: Node) -> Self {
        let range = case.range;
        let parent = range.graph().parents(culprit).first();
        Self {
            case,
            diff: parent.map(|&parent| Diff {
                from: range.commit(culprit),
                to: range.commit(parent),
            }),
        }
    }

    pub fn advance(&self, assessment: &Assessment, lookups: &Lookups) -> Progress<RevertResult> {
        let Some(diff) = &self.diff else {
            return Progress::Done(RevertResult::DoesNotApply);
        };
        let patch = Lookup::Patch(diff.clone());
        let digest = match lookups.get(&patch) {
            None => return Progress::LooksUp(patch),
            Some(LookedUp::Patch(digest)) => digest,
            Some(_) => return Progress::Done(RevertResult::DoesNotApply),
        };

        let tip = self.case.range.graph().tip();
        let mut overlays = vec![overlay(&diff.from, digest)];
        overlays.extend(self.case.judged.overlays.at(tip));
        let trial = Trial::new(self.case, tip, overlays);
        if trial.runs().any(|seen| seen.outcome.failed_overlay.is_some()) {
            return Progress::Done(RevertResult::DoesNotApply);
        }
        match trial.result(assessment) {
            TrialResult::Needs(request) => Progress::Needs(vec![request]),
            TrialResult::Shows(Side::Old) => Progress::Done(RevertResult::Mends),
            TrialResult::Shows(Side::New) => Progress::Done(RevertResult::DoesNotMend(digest.clone())),
            TrialResult::Untestable => Progress::Done(RevertResult::Untestable),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::{End, Outcome, Phase};
    use crate::request::Request;
    use crate::scene::{Scene, build_error, fail, pass};

    fn revert(run: impl Fn(&Request) -> Outcome) -> RevertResult {
        let mut scene = Scene::with_spec(8, |spec| spec.deterministic = true);
        let mut lookups = Lookups::new();
        loop {
            match scene.read(|case, assessment| Revert::new(case, 4).advance(assessment, &lookups)) {
                Progress::LooksUp(lookup) => {
                    assert_eq!(
                        lookup,
                        Lookup::Patch(Diff {
                            from: scene.range.commit(4),
                            to: scene.range.commit(3)
                        })
                    );
                    lookups.insert(lookup, LookedUp::Patch("digest".into()));
                }
                Progress::Needs(requests) => {
                    assert_eq!(requests[0].node, scene.bad_end());
                    scene.serve(&requests[0], run(&requests[0]));
                }
                Progress::Done(result) => return result,
            }
        }
    }

    #[test]
    fn each_outcome_of_the_reverted_end_has_its_result() {
        let refused = |request: &Request| Outcome {
            phase: Phase::Patch,
            end: End::Refusal("conflict".into()),
            failed_overlay: Some(request.overlays[0].clone()),
            ..Outcome::default()
        };
        assert_eq!(revert(|_| pass()), RevertResult::Mends);
        assert_eq!(revert(|_| fail()), RevertResult::DoesNotMend("digest".into()));
        assert_eq!(revert(|_| build_error(1)), RevertResult::Untestable);
        assert_eq!(revert(refused), RevertResult::DoesNotApply);
    }
}

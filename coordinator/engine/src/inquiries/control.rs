//! Control runs. When the two sides of an answer were built with different patches, a patch may be what changed the
//! result. So both sides are run again with the same patches.

use polysect_search::{Assessment, Node, Side, Spans};

use super::progress::Progress;
use super::trial::{Trial, TrialResult};
use crate::case::Case;
use crate::request::Request;
use crate::space::overlays::same_tree;
use crate::spec::{Overlay, OverlayKind};

pub struct Control<'a> {
    case: Case<'a>,
    assessment: &'a Assessment,
    boundaries: Vec<Boundary>,
}

/// Two commits that show different sides.
struct Boundary {
    before: Node,
    after: Node,
    /// The overlays of either commit, in the order of applying.
    overlays: Vec<Overlay>,
    /// Those that only one of the two gets, and that are still trusted.
    suspects: Vec<Overlay>,
}

#[derive(Debug, PartialEq)]
pub enum Finding {
    Stands,
    /// This patch could not be cleared.
    Distrust(Overlay),
    /// No control can be built. The change is the answer's own, or comes with a repair from one of these commits.
    OrRepairsFrom(Spans),
}

enum Comparison {
    /// The answer holds so far. With the runs that are still needed.
    Holds(Vec<Request>),
    Untestable,
    Refuted,
}

impl Boundary {
    fn new(case: Case, before: Node, after: Node) -> Self {
        let overlays = case.judged.overlays.at_any(&[before, after]);
        let is_suspect = |overlay: &&Overlay| {
            !matches!(overlay.kind, OverlayKind::Merge | OverlayKind::Revert)
                && !case.ledger.decisions.distrusted.contains(&overlay.content)
                && gets(case, before, overlay) != gets(case, after, overlay)
        };
        let suspects = overlays.iter().filter(is_suspect).cloned().collect();
        Self {
            before,
            after,
            overlays,
            suspects,
        }
    }
}

fn gets(case: Case, node: Node, overlay: &Overlay) -> bool {
    case.judged
        .overlays
        .at(node)
        .iter()
        .any(|own| own.content == overlay.content)
}

impl<'a> Control<'a> {
    /// `answer` is the culprit, or the commits that it may be.
    pub fn new(case: Case<'a>, assessment: &'a Assessment, answer: &Spans) -> Self {
        let has_side = |&node: &Node| case.is_marked(node) || case.at(node).any(|seen| seen.side.is_some());
        let mut boundaries = Vec::new();
        if let Some(after) = answer.iter().next_back().filter(has_side) {
            let parents = case.range.graph().parents_outside(answer);
            boundaries.extend(
                parents
                    .iter()
                    .filter(has_side)
                    .map(|before| Boundary::new(case, before, after)),
            );
        }
        boundaries.retain(|boundary| !boundary.suspects.is_empty());
        Self {
            case,
            assessment,
            boundaries,
        }
    }

    pub fn advance(&self) -> Progress<Finding> {
        let mut requests = Vec::new();
        let mut origins = Vec::new();
        for boundary in &self.boundaries {
            let comparison = match self.compare(boundary, true) {
                Comparison::Untestable => self.compare(boundary, false),
                comparison => comparison,
            };
            match comparison {
                Comparison::Holds(needed) => requests.extend(needed),
                Comparison::Refuted => return Progress::Done(Finding::Distrust(boundary.suspects[0].clone())),
                Comparison::Untestable => {
                    for suspect in boundary
                        .suspects
                        .iter()
                        .filter(|suspect| !self.is_cleared_elsewhere(boundary, suspect))
                    {
                        match self.origin_if_cause(boundary, suspect) {
                            Some(origin) => origins.push(origin),
                            None => return Progress::Done(Finding::Distrust(suspect.clone())),
                        }
                    }
                }
            }
        }
        match (requests.is_empty(), origins.is_empty()) {
            (false, _) => Progress::Needs(requests),
            (true, true) => Progress::Done(Finding::Stands),
            (true, false) => Progress::Done(Finding::OrRepairsFrom(origins.into_iter().collect())),
        }
    }

    /// Whether another commit with this patch has shown the side that the patch is suspected of ruling out.
    fn is_cleared_elsewhere(&self, boundary: &Boundary, suspect: &Overlay) -> bool {
        let ruled_out = if gets(self.case, boundary.after, suspect) {
            Side::Old
        } else {
            Side::New
        };
        let shown = |side: Side| {
            let runs = self
                .case
                .observations()
                .filter(|seen| seen.step.lease.overlays.contains(suspect));
            runs.filter(|seen| seen.side == Some(side)).count()
        };
        // Ready-made builds may have a bug of their own, and a flaky test shows both sides anyway.
        suspect.kind != OverlayKind::Prebuilt && self.assessment.findings.flaky.is_none() && shown(ruled_out) > 0
    }

    /// For a repair that could only cause the change and not hide it: the commit that it is a part of.
    fn origin_if_cause(&self, boundary: &Boundary, suspect: &Overlay) -> Option<Node> {
        let mut amendments = self.case.ledger.decisions.amendments.iter();
        let repair = amendments.find(|repair| repair.overlay == *suspect && !repair.is_silencing())?;
        self.case
            .range
            .node(&repair.origin)
            .filter(|_| gets(self.case, boundary.after, suspect))
    }

    /// Runs both sides with all suspect patches, or both without.
    fn compare(&self, boundary: &Boundary, with_suspects: bool) -> Comparison {
        let mut needed = Vec::new();
        let mut testable = true;
        for (node, expected) in [(boundary.before, Side::Old), (boundary.after, Side::New)] {
            let applies = |overlay: &&Overlay| {
                // A ready-made build cannot be had for the other commit, so both are built from source.
                if boundary.suspects.contains(overlay) {
                    with_suspects && overlay.kind != OverlayKind::Prebuilt
                } else {
                    gets(self.case, node, overlay)
                }
            };
            let overlays: Vec<Overlay> = boundary.overlays.iter().filter(applies).cloned().collect();
            if same_tree(&overlays, &self.case.judged.overlays.at(node)) {
                continue;
            }
            match Trial::new(self.case, node, overlays).result(self.assessment) {
                TrialResult::Needs(request) => needed.push(request),
                TrialResult::Untestable => testable = false,
                TrialResult::Shows(side) if side == expected => {}
                TrialResult::Shows(_) => return Comparison::Refuted,
            }
        }
        if testable {
            Comparison::Holds(needed)
        } else {
            Comparison::Untestable
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Outcome;
    use crate::scene::{Scene, build_error, fail, pass};

    /// Commit 4 seems guilty, but it is also the first to get a patch. `run` gives the outcome of each control.
    /// Returns the commits that were run, and whether the patch was cleared.
    fn control(run: impl Fn(&Request) -> Outcome) -> (Vec<Node>, bool) {
        let mut scene = Scene::with_spec(8, |spec| spec.deterministic = true);
        scene.with_patch(4..=6).ran(3, pass()).ran(4, fail());
        let mut nodes = Vec::new();
        loop {
            match scene.read(|case, assessment| Control::new(case, assessment, &[4].into_iter().collect()).advance()) {
                Progress::Needs(requests) => {
                    nodes.push(requests[0].node);
                    scene.serve(&requests[0], run(&requests[0]));
                }
                progress => return (nodes, progress == Progress::Done(Finding::Stands)),
            }
        }
    }

    #[test]
    fn a_patch_is_cleared_if_the_parent_passes_with_it() {
        assert_eq!(control(|_| pass()), (vec![3], true));
    }

    #[test]
    fn a_patch_that_makes_the_parent_fail_is_distrusted() {
        assert_eq!(control(|_| fail()), (vec![3], false));
    }

    #[test]
    fn if_the_parent_does_not_build_with_the_patch_the_culprit_is_run_without() {
        assert_eq!(
            control(|request| if request.node == 3 { build_error(1) } else { fail() }),
            (vec![3, 4], true)
        );
        assert_eq!(control(|_| build_error(1)), (vec![3, 4], false));
    }
}

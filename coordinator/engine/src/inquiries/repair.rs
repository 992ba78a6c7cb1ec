//! Repairing commits that cannot be tested. The commit that ends a run of them holds the fix, and the smallest
//! useful part of it is the least likely to hold the bug too.

use std::collections::BTreeMap;

use polysect_search::{Node, Reduction, Spans, reduce};

use super::lookups::{Diff, LookedUp, Lookup, Lookups};
use super::progress::Progress;
use super::stretch_end;
use super::trial::Trial;
use crate::case::Case;
use crate::event::Amendment;
use crate::outcome::{Outcome, Phase};
use crate::spec::{Overlay, OverlayKind};
use crate::verdict::meaning::Verdict;

const MOST_REPAIRS: usize = 8;

pub struct Repair<'a> {
    case: Case<'a>,
    lookups: &'a Lookups,
    /// The commits that gave a result.
    testable: Spans,
    /// The first failure of each commit that gave none.
    failures: BTreeMap<Node, &'a Outcome>,
}

/// An untestable commit whose child is testable.
struct Edge<'a> {
    broken: Node,
    child: Node,
    /// From the broken commit to its child.
    diff: Diff,
    failure: &'a Outcome,
    /// The commits that would get the repair.
    commits: Spans,
}

impl<'a> Repair<'a> {
    pub fn new(case: Case<'a>, lookups: &'a Lookups) -> Self {
        let results = case.observations().filter(|seen| seen.verdict.is_result());
        let testable: Spans = results.map(|seen| seen.node).collect();
        let mut failures = BTreeMap::new();
        for seen in case
            .observations()
            .filter(|seen| seen.verdict == Verdict::Skip && !testable.contains(seen.node))
            .filter(|seen| !seen.step.lease.is_prebuilt())
        {
            failures.entry(seen.node).or_insert(seen.outcome);
        }
        Self {
            case,
            lookups,
            testable,
            failures,
        }
    }

    /// Works towards a repair of the untestable commits in `group`. Done with None if there is no hope of one.
    pub fn advance(&self, group: &Spans) -> Progress<Option<Amendment>> {
        let amendments = self.case.ledger.decisions.amendments.iter();
        if self.case.spec.no_repair || amendments.filter(|done| !done.is_silencing()).count() >= MOST_REPAIRS {
            return Progress::Done(None);
        }
        for fix in self.testable.iter().rev() {
            for &broken in self.case.range.graph().parents(fix) {
                match self.edge(group, broken, fix).map(|edge| self.reduce(&edge)) {
                    None | Some(Progress::Done(None)) => {}
                    Some(progress) => return progress,
                }
            }
        }
        self.find_edge(group)
    }

    /// The same for an older end. A test that skips it may simply not suit so old a commit, so the build must fail.
    pub fn advance_at_end(&self, end: Node) -> Progress<Option<Amendment>> {
        let tip = self.case.range.graph().tip();
        match self.failures.get(&end) {
            Some(failure) if end != tip && failure.phase <= Phase::Build => {
                self.advance(&(0..=tip).chain([end]).collect())
            }
            _ => Progress::Done(None),
        }
    }

    /// Looks for the end of the group's newest stretch.
    fn find_edge(&self, group: &Spans) -> Progress<Option<Amendment>> {
        let case = self.case;
        let repairable = self
            .failures
            .iter()
            .filter(|(_, failure)| failure.phase >= Phase::Setup);
        let failed: Spans = repairable.map(|(&node, _)| node).collect();
        let in_group = failed.intersection(group);
        let Some(newest) = in_group.iter().max_by_key(|&node| case.range.position(node)) else {
            return Progress::Done(None);
        };
        match &stretch_end::cuts(case, newest, &failed, &self.testable)[..] {
            [] => Progress::Done(None),
            cuts => Progress::Needs(cuts.iter().map(|&node| case.request(node)).collect()),
        }
    }

    /// None unless a part of `fix` could repair commits of the group.
    fn edge(&self, group: &Spans, broken: Node, fix: Node) -> Option<Edge<'a>> {
        let range = self.case.range;
        let failure = *self.failures.get(&broken)?;
        // No patch helps a commit that cannot be checked out or merged.
        if failure.phase < Phase::Setup {
            return None;
        }
        let diff = Diff {
            from: range.commit(broken),
            to: range.commit(fix),
        };
        let is_this = |done: &Amendment| done.origin == diff.to && done.parent.as_ref() == Some(&diff.from);
        if self.case.ledger.decisions.amendments.iter().any(is_this) {
            return None;
        }
        let older_ends: Spans = range.graph().ends().map(|(end, _)| end).collect();
        let before = group.intersection(&range.graph().ancestors(broken).union(&older_ends));
        let commits = before
            .without(&self.testable)
            .without(&self.case.judged.overlays.barred);
        // A mark may have cut the group short of the broken commit, so the error must connect the two.
        let has_same_error = |node: Node| {
            self.failures
                .get(&node)
                .is_some_and(|other| other.error == failure.error)
        };
        let is_connected = commits.iter().any(has_same_error);
        is_connected.then_some(Edge {
            broken,
            child: fix,
            diff,
            failure,
            commits,
        })
    }

    fn reduce(&self, edge: &Edge) -> Progress<Option<Amendment>> {
        let parts = Lookup::Parts(edge.diff.clone());
        let paths = match self.lookups.get(&parts) {
            None => return Progress::LooksUp(parts),
            Some(LookedUp::Parts(paths)) => paths,
            Some(_) => return Progress::Done(None),
        };
        let is_named_in_error = |&part: &usize| {
            let name = paths[part].rsplit('/').next().unwrap_or_default();
            edge.failure.first_error.contains(name) || edge.failure.tail.contains(name)
        };
        let likely: Vec<usize> = (0..paths.len()).filter(is_named_in_error).collect();
        let works = |parts: &[usize]| {
            let last_run = self.trial(edge, self.overlay(edge, parts)?).runs().next_back()?;
            Some(!last_run.verdict.is_untestable())
        };

        let reduction = reduce(paths.len(), &likely, works);
        let (Reduction::Try(parts) | Reduction::Smallest(parts)) = &reduction;
        let patch = Lookup::PatchOfParts(edge.diff.clone(), parts.clone());
        if !self.lookups.contains_key(&patch) {
            return Progress::LooksUp(patch);
        }
        let Some(overlay) = self.overlay(edge, parts) else {
            return Progress::Done(None);
        };
        if matches!(reduction, Reduction::Try(_)) {
            return Progress::Needs(vec![self.trial(edge, overlay).request()]);
        }
        let mut files: Vec<String> = parts.iter().map(|&part| paths[part].clone()).collect();
        files.dedup();
        Progress::Done(Some(Amendment {
            overlay,
            commits: self.case.range.commits(edge.commits.iter()),
            origin: edge.diff.to.clone(),
            parent: Some(edge.diff.from.clone()),
            files,
        }))
    }

    /// None unless the patch has been stored.
    fn overlay(&self, edge: &Edge, parts: &[usize]) -> Option<Overlay> {
        let patch = Lookup::PatchOfParts(edge.diff.clone(), parts.to_vec());
        let LookedUp::Patch(digest) = self.lookups.get(&patch)? else {
            return None;
        };
        let name = format!("a part of {}", edge.diff.to.short());
        Some(Overlay {
            kind: OverlayKind::Repair,
            content: digest.clone(),
            name,
        })
    }

    fn trial(&self, edge: &Edge, repair: Overlay) -> Trial<'a> {
        let layers = &self.case.judged.overlays;
        let own = layers.at(edge.broken);
        // The child may be testable only through a repair that needs a part of the child to apply.
        let mut overlays = layers.at_any(&[edge.broken, edge.child]);
        overlays.retain(|overlay| overlay.kind == OverlayKind::Repair || own.contains(overlay));
        overlays.insert(0, repair);
        Trial::new(self.case, edge.broken, overlays)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::{Scene, build_error, fail, pass};

    /// Commits 2 to 4 do not build. Of the four parts of commit 5, the one in `c.c` mends them.
    /// Returns the patches that were tried, and the result.
    fn repair(scene: &mut Scene, error: &str) -> (Vec<String>, Option<Amendment>) {
        let broken = || Outcome {
            tail: error.to_owned(),
            ..build_error(1)
        };
        scene.ran(1, pass()).ran(2, broken()).ran(4, broken()).ran(5, fail());
        let mut lookups = Lookups::new();
        let mut tried = Vec::new();
        loop {
            match scene.read(|case, _| Repair::new(case, &lookups).advance(&(2..=5).collect())) {
                Progress::LooksUp(lookup) => {
                    let answer = match &lookup {
                        Lookup::PatchOfParts(_, parts) => LookedUp::Patch(format!("{parts:?}")),
                        _ => LookedUp::Parts(["a.c", "b.c", "src/c.c", "d.c"].map(String::from).to_vec()),
                    };
                    lookups.insert(lookup, answer);
                }
                Progress::Needs(requests) => {
                    let patch = requests[0].overlays[0].content.clone();
                    scene.serve(&requests[0], if patch.contains('2') { pass() } else { broken() });
                    tried.push(patch);
                }
                Progress::Done(amendment) => return (tried, amendment),
            }
        }
    }

    #[test]
    fn the_smallest_part_of_the_fix_is_applied_to_the_broken_commits() {
        let mut scene = Scene::line(8);
        let (tried, amendment) = repair(&mut scene, "it failed");
        let amendment = amendment.unwrap();
        assert_eq!(tried, ["[0, 1]", "[2, 3]", "[2]"]);
        assert_eq!(amendment.files, ["src/c.c"]);
        assert_eq!(amendment.commits, scene.range.commits(2..=4));
    }

    #[test]
    fn the_file_that_the_error_names_is_tried_first() {
        assert_eq!(repair(&mut Scene::line(8), "c.c:7: error").0, ["[2]"]);
    }

    #[test]
    fn nothing_is_tried_with_no_repair() {
        let mut scene = Scene::with_spec(8, |spec| spec.no_repair = true);
        assert_eq!(repair(&mut scene, ""), (Vec::new(), None));
    }
}

//! Runs of a commit under other patches than its own: controls for an answer, and the culprit's revert.

use polysect_proto::event::What;
use polysect_proto::{Overlay, Revert, overlay, short};
use polysect_search::{Node, Side, Spans, WorkerId};

use super::Bisect;
use super::facts::Fact;
use super::judge::Meaning;
use super::overlays::identity;
use super::standing::{Decision, Job, View};

impl View {
    /// None for a skip, and for a number from a worker that has not measured both ends.
    pub(super) fn side_of(&self, bisect: &Bisect, fact: &Fact) -> Option<Side> {
        match fact.meaning {
            Meaning::Good | Meaning::Bad => Some(bisect.side(fact.meaning == Meaning::Bad)),
            Meaning::Number(number) => self.now.findings.read(fact.worker, number),
            _ => None,
        }
    }
}

impl Bisect {
    /// The finished runs of a commit under these overlays, with their places in the ledger.
    pub(super) fn runs_of<'a>(&self, view: &'a View, node: Node, overlays: &[Overlay]) -> Vec<(usize, &'a Fact)> {
        let wanted = identity(overlays);
        let alike = |(index, fact): &(usize, &Fact)| {
            fact.node == Some(node) && identity(&self.ledger.steps[*index].grant.overlays) == wanted
        };
        view.facts
            .all
            .iter()
            .enumerate()
            .filter(alike)
            .filter(|(_, fact)| !matches!(fact.meaning, Meaning::Nothing | Meaning::Retired))
            .collect()
    }

    /// The side that the commit shows under these overlays; None if it cannot be tested so.
    fn trial(&self, view: &View, node: Node, overlays: Vec<Overlay>) -> Result<Option<Side>, Job> {
        let runs = self.runs_of(view, node, &overlays);
        let shows = |worker: &WorkerId, side| {
            view.facts
                .own()
                .any(|(_, _, fact)| fact.worker == *worker && view.side_of(self, fact) == Some(side))
        };
        let able = |worker: &WorkerId| shows(worker, self.failing()) && !view.now.findings.doubted.contains(worker);
        let on: Vec<WorkerId> = self.testers.iter().copied().filter(able).collect();
        let trusted = |fact: &Fact| self.spec().deterministic || fact.leftovers == 0;
        let sides: Vec<Side> = runs
            .iter()
            .filter(|(_, fact)| trusted(fact))
            .filter_map(|(_, fact)| view.side_of(self, fact))
            .collect();
        let failed = runs.iter().filter(|(_, fact)| trusted(fact)).count() - sides.len();
        match self.range.search.settle(&view.now, &sides) {
            None if failed <= sides.len() => Err(Job {
                clean: true,
                on,
                ..Job::once(node, overlays)
            }),
            side => Ok(side),
        }
    }

    /// When the patches differ across the answer's boundary, they may be what changed the result. Returns the runs
    /// that put like patches on both sides. A patch that these runs cannot clear is distrusted.
    pub(super) fn controls(&self, view: &View, group: &Spans) -> Result<Vec<Job>, Decision> {
        let (overlays, graph) = (&view.facts.overlays, self.range.graph());
        let shown = |node: &Node| {
            view.facts.marks.contains_key(node)
                || view
                    .facts
                    .own()
                    .any(|(_, tested, fact)| tested == *node && view.side_of(self, fact).is_some())
        };
        let Some(after) = group.iter().next_back().filter(shown) else {
            return Ok(Vec::new());
        };
        let before: Spans = group
            .iter()
            .flat_map(|node| graph.parents(node))
            .copied()
            .filter(|&parent| !group.contains(parent))
            .collect();
        let mut jobs = Vec::new();
        'parents: for before in before.iter().filter(shown) {
            let sides = [(before, Side::Old), (after, Side::New)];
            let is_open = |overlay: &Overlay| {
                overlay.kind() != overlay::Kind::Merge && !self.ledger.distrusted.contains(&overlay.content)
            };
            let has =
                |node: Node, overlay: &Overlay| overlays.at(node).iter().any(|own| own.content == overlay.content);
            let both = overlays.at_any(&[before, after]);
            let differs = |overlay: &Overlay| is_open(overlay) && has(before, overlay) != has(after, overlay);
            let Some(suspect) = both.iter().find(|overlay| differs(overlay)) else {
                continue;
            };
            for with in [true, false] {
                let (mut pending, mut testable, mut holds) = (Vec::new(), true, true);
                for (node, expected) in sides {
                    let alike: Vec<Overlay> = both
                        .iter()
                        .filter(|overlay| if differs(overlay) { with } else { has(node, overlay) })
                        .cloned()
                        .collect();
                    if identity(&alike) != identity(&overlays.at(node)) {
                        match self.trial(view, node, alike) {
                            Err(job) => pending.push(job),
                            Ok(None) => testable = false,
                            Ok(Some(side)) => holds &= side == expected,
                        }
                    }
                }
                if !holds {
                    break;
                }
                if testable {
                    jobs.extend(pending);
                    continue 'parents;
                }
            }
            return Err(What::Distrusted(suspect.content.clone()).into());
        }
        Ok(jobs)
    }

    /// Tests the newer end without the culprit's change.
    pub(super) fn revert(&self, view: &View, culprit: Node) -> Result<Revert, Job> {
        let (graph, hash) = (self.range.graph(), self.range.hash(culprit));
        let result = |word: &str, patch: Vec<u8>| {
            Ok(Revert {
                result: word.to_owned(),
                patch,
            })
        };
        let patch = graph
            .parents(culprit)
            .first()
            .and_then(|&parent| self.diffs.whole(&self.range, culprit, parent));
        let Some((content, patch)) = patch.and_then(|patch| Some((self.stores.blobs.put(&patch).ok()?, patch))) else {
            return result("does-not-apply", Vec::new());
        };
        let mut overlays = view.facts.overlays.at(graph.tip());
        overlays.insert(
            0,
            Overlay {
                kind: overlay::Kind::Revert.into(),
                content,
                name: format!("the revert of {}", short(&hash)),
            },
        );
        let refused = |(index, _): &(usize, &Fact)| {
            self.ledger.steps[*index]
                .outcome
                .as_ref()
                .is_some_and(|outcome| outcome.failed_overlay.is_some())
        };
        if self.runs_of(view, graph.tip(), &overlays).iter().any(refused) {
            return result("does-not-apply", Vec::new());
        }
        match self.trial(view, graph.tip(), overlays)? {
            Some(Side::Old) => result("mends", Vec::new()),
            Some(Side::New) => result("does-not-mend", if patch.len() < 1 << 20 { patch } else { Vec::new() }),
            None => result("untestable", Vec::new()),
        }
    }
}

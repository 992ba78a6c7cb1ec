//! What is laid over each commit before it is built.

use polysect_proto::{Overlay, overlay};
use polysect_search::{Node, Spans};

use super::Bisect;

/// In the order of applying.
pub struct Overlays {
    layers: Vec<(Overlay, Spans)>,
    /// Commits that can only be built with a patch that changes the test's result.
    pub barred: Spans,
    pub grafts: Vec<(Spans, Node)>,
}

/// Equal for lists that make the same tree.
pub fn identity(overlays: &[Overlay]) -> String {
    overlays
        .iter()
        .map(|overlay| overlay.content.as_str())
        .collect::<Vec<_>>()
        .join("+")
}

impl Overlays {
    pub fn at(&self, node: Node) -> Vec<Overlay> {
        self.at_any(&[node])
    }

    /// Those that any of the commits gets.
    pub fn at_any(&self, nodes: &[Node]) -> Vec<Overlay> {
        let mut overlays: Vec<Overlay> = Vec::new();
        for (overlay, _) in self
            .layers
            .iter()
            .filter(|(_, spans)| nodes.iter().any(|&node| spans.contains(node)))
        {
            if overlays.iter().all(|other| other.content != overlay.content) {
                overlays.push(overlay.clone());
            }
        }
        overlays
    }
}

impl Bisect {
    pub(super) fn overlays(&self) -> Overlays {
        let (ledger, graph) = (&self.ledger, self.range.graph());
        let mut overlays = Overlays {
            layers: Vec::new(),
            barred: Spans::default(),
            grafts: Vec::new(),
        };
        // A later repair was cut from commits without the earlier ones, so it goes on first.
        for amendment in ledger.amendments.iter().rev() {
            let overlay = amendment.overlay.clone().unwrap_or_default();
            let mut nodes: Spans = amendment
                .commits
                .iter()
                .filter_map(|hash| self.range.node(hash))
                .collect();
            if overlay.kind() == overlay::Kind::Merge {
                overlays
                    .grafts
                    .extend(self.range.node(&overlay.content).map(|onto| (nodes.clone(), onto)));
            } else {
                // Where a repair does not apply, the commit may do without it.
                let failed = |step: &&super::Step| {
                    step.outcome
                        .as_ref()
                        .and_then(|outcome| outcome.failed_overlay.as_ref())
                        == Some(&overlay)
                };
                nodes = nodes.without(
                    &ledger
                        .steps
                        .iter()
                        .filter(failed)
                        .filter_map(|step| self.range.node(&step.grant.commit))
                        .collect(),
                );
            }
            overlays.layers.push((overlay, nodes));
        }
        let fixes = self
            .spec()
            .fixes
            .iter()
            .map(|fix| fix.overlay.clone().unwrap_or_default());
        overlays.layers.extend(fixes.zip(self.range.fixes.iter().cloned()));

        let ends: Spans = graph.ends().map(|(node, _)| node).chain([graph.tip()]).collect();
        for (overlay, nodes) in overlays
            .layers
            .iter_mut()
            .filter(|(overlay, _)| ledger.distrusted.contains(&overlay.content))
        {
            // Without the user's patch, a smaller repair may yet be found.
            if ledger.spec.no_repair || overlay.kind() == overlay::Kind::Repair {
                overlays.barred = overlays.barred.union(&nodes.without(&ends));
            }
            *nodes = nodes.intersection(&ends);
        }
        overlays
    }
}

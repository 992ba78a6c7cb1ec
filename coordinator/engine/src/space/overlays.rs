//! Which patches and merges are applied to each commit before it is built.

use polysect_search::{Node, Spans};

use super::prebuilt;
use super::range::Range;
use super::stacks;
use super::where_broken;
use crate::event::Amendment;
use crate::ids::CommitId;
use crate::ledger::{Ledger, Step};
use crate::spec::Spec;
use crate::spec::{Fix, FixScope, Overlay, OverlayKind};

#[derive(Clone, Default)]
pub struct Overlays {
    /// In the order of applying.
    layers: Vec<Layer>,
    /// Commits whose builds are fetched.
    pub prebuilt: Spans,
    /// Commits that cannot be built, or only with a patch that may change the test's result.
    pub barred: Spans,
    /// Branches that are tested merged with another commit, each with that commit.
    pub grafts: Vec<(Spans, Node)>,
}

#[derive(Clone)]
struct Layer {
    overlay: Overlay,
    commits: Spans,
}

/// Whether the two lists make the same tree.
pub fn same_tree(a: &[Overlay], b: &[Overlay]) -> bool {
    a.iter()
        .map(|overlay| &overlay.content)
        .eq(b.iter().map(|overlay| &overlay.content))
}

/// A text that is equal for lists that make the same tree. Stored builds are filed under it.
pub fn tree_key(overlays: &[Overlay]) -> String {
    let contents: Vec<&str> = overlays.iter().map(|overlay| overlay.content.as_str()).collect();
    contents.join("+")
}

impl Overlays {
    pub fn of(ledger: &Ledger, range: &Range) -> Self {
        let mut overlays = Self {
            prebuilt: prebuilt::usable(ledger, range),
            ..Self::default()
        };
        // A later repair was cut from commits without the earlier ones, so it is applied first.
        for amendment in ledger.decisions.amendments.iter().rev() {
            overlays.add_amendment(amendment, ledger, range);
        }
        for (stack, commits) in stacks::refused(ledger, range) {
            for layer in overlays
                .layers
                .iter_mut()
                .filter(|layer| stack.contains(&&layer.overlay))
            {
                layer.commits = layer.commits.without(&commits);
            }
        }
        for (fix, commits) in range.spec(ledger).fixes.iter().zip(&range.fixes) {
            overlays.add_fix(fix, commits.clone(), ledger, range);
        }
        overlays.withdraw_distrusted(ledger, range);
        overlays.add_prebuilt(range.spec(ledger), range);
        overlays
    }

    fn add_amendment(&mut self, amendment: &Amendment, ledger: &Ledger, range: &Range) {
        let overlay = amendment.overlay.clone();
        let mut commits = range.nodes(&amendment.commits);
        if overlay.kind == OverlayKind::Merge {
            let onto = range.node(&CommitId::from(overlay.content.as_str()));
            self.grafts.extend(onto.map(|onto| (commits.clone(), onto)));
            self.prebuilt = self.prebuilt.without(&commits);
        } else {
            commits = commits
                .without(&self.refusing(&overlay, ledger, range))
                .without(&self.prebuilt);
        }
        self.layers.push(Layer { overlay, commits });
    }

    fn add_fix(&mut self, fix: &Fix, mut commits: Spans, ledger: &Ledger, range: &Range) {
        let overlay = fix.overlay.clone();
        if matches!(fix.scope, FixScope::WhereBroken { .. }) {
            let broken = commits.intersection(&where_broken::commits(ledger, range, &overlay));
            commits = broken.without(&self.refusing(&overlay, ledger, range));
        }
        self.layers.push(Layer { overlay, commits });
    }

    /// A revert goes below all others, and shows only in a build from source.
    pub fn add_revert(&mut self, overlay: Overlay, commits: Spans) {
        self.prebuilt = self.prebuilt.without(&commits);
        for layer in self
            .layers
            .iter_mut()
            .filter(|layer| layer.overlay.kind == OverlayKind::Prebuilt)
        {
            layer.commits = self.prebuilt.clone();
        }
        self.layers.insert(0, Layer { overlay, commits });
    }

    fn add_prebuilt(&mut self, spec: &Spec, range: &Range) {
        if spec.is_prebuilt_only() {
            let graph = range.graph();
            let outside = (0..=graph.tip()).flat_map(|node| graph.parents(node)).copied();
            let all: Spans = (0..=graph.tip()).chain(outside).chain(range.ends()).collect();
            self.barred = all;
        }
        self.barred = self.barred.without(&self.prebuilt);
        self.layers.push(Layer {
            overlay: prebuilt::overlay(spec),
            commits: self.prebuilt.clone(),
        });
    }

    /// The commits where the overlay does not apply on top of the layers so far. They may build without it. A later
    /// repair goes below it, and may make it apply after all.
    fn refusing(&self, overlay: &Overlay, ledger: &Ledger, range: &Range) -> Spans {
        let refusal = |step: &Step| {
            let failed = step.outcome.as_ref()?.failed_overlay.as_ref()?;
            let below = step.lease.overlays.split(|other| other == overlay).next()?;
            let node = range.node(&step.lease.commit)?;
            (failed == overlay && same_tree(below, &self.at(node))).then_some(node)
        };
        ledger.steps.iter().filter_map(refusal).collect()
    }

    /// Only the ends keep a distrusted patch, since the user vouches for them.
    fn withdraw_distrusted(&mut self, ledger: &Ledger, range: &Range) {
        for layer in &mut self.layers {
            if !ledger.decisions.distrusted.contains(&layer.overlay.content) {
                continue;
            }
            let ends: Spans = range.ends().collect();
            // Without the user's patch, a smaller repair may still be found.
            if range.spec(ledger).no_repair || layer.overlay.kind == OverlayKind::Repair {
                self.barred = self.barred.union(&layer.commits.without(&ends));
            }
            layer.commits = layer.commits.intersection(&ends);
        }
    }

    pub fn at(&self, node: Node) -> Vec<Overlay> {
        self.at_any(&[node])
    }

    /// The overlays that any of these commits gets.
    pub fn at_any(&self, nodes: &[Node]) -> Vec<Overlay> {
        let mut overlays: Vec<Overlay> = Vec::new();
        for layer in &self.layers {
            let applies = nodes.iter().any(|&node| layer.commits.contains(node));
            if applies && overlays.iter().all(|other| other.content != layer.overlay.content) {
                overlays.push(layer.overlay.clone());
            }
        }
        overlays
    }
}

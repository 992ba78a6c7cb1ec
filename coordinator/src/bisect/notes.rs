//! What a reader of the result should know.

use polysect_proto::{Note, overlay, short};
use polysect_search::{Node, Side};

use super::standing::View;
use super::{Bisect, Standing};

impl Bisect {
    pub(super) fn notes(&self, view: &View) -> Vec<Note> {
        let (findings, mut notes) = (&view.now.findings, Vec::new());
        let mut note = |kind: &str, message: String| {
            notes.push(Note {
                kind: kind.to_owned(),
                message,
            })
        };
        let names = |nodes: &[Node]| {
            nodes
                .iter()
                .take(4)
                .map(|&node| short(&self.range.hash(node)).to_owned())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let acts = |side: Side| if side == self.failing() { "fails" } else { "passes" };

        if findings.stale_builds {
            note("stale-build", "an incremental build behaved unlike a clean one of the same commit, so only clean builds count; the build may lack a dependency".to_owned());
        }
        for &worker in &findings.doubted {
            let name = self.name(worker);
            let has_run = || {
                view.facts
                    .own()
                    .any(|(_, _, fact)| fact.worker == worker && view.side_of(self, fact).is_some())
            };
            match findings.one_sided.iter().find(|(other, _)| *other == worker) {
                Some(&(_, side)) => note(
                    "workers-disagree",
                    format!(
                        "the test always {} on {name}, unlike elsewhere; its results are withdrawn",
                        acts(side)
                    ),
                ),
                None if view.standing != Standing::Open && has_run() => note(
                    "workers-disagree",
                    format!("{name} contradicted another worker; its results were not used"),
                ),
                None => {}
            }
        }
        if !findings.other_cause.is_empty() {
            let (acts, commits) = (acts(Side::New), names(&findings.other_cause));
            let what = if self.spec().steps().metric.is_empty() {
                format!("the test also {acts}")
            } else {
                "the number also moves".to_owned()
            };
            note(
                "other-cause",
                format!("{what} at {commits}, for a cause that did not last"),
            );
        }
        if matches!(view.standing, Standing::Found { culprit, .. } if self.range.commits.is_cosmetic(&self.range.hash(culprit)))
        {
            note("cosmetic-culprit", "the culprit seems to change only comments, white space or documentation; make sure that the test measures what you mean".to_owned());
        }
        if !findings.overruled.is_empty() {
            note(
                "marks-disagree",
                format!(
                    "other marks contradict the mark on {}, which is left aside",
                    names(&findings.overruled)
                ),
            );
        }
        let amended = self
            .ledger
            .amendments
            .iter()
            .filter_map(|amendment| amendment.overlay.as_ref());
        for overlay in self
            .spec()
            .fixes
            .iter()
            .filter_map(|fix| fix.overlay.as_ref())
            .chain(amended)
        {
            if self.ledger.distrusted.contains(&overlay.content) {
                note(
                    "patch-distrusted",
                    format!(
                        "{} may itself change the test's result, so no verdict rests on it",
                        overlay.name
                    ),
                );
            }
        }
        for amendment in self.ledger.amendments.iter().filter(|amendment| {
            amendment
                .overlay
                .as_ref()
                .is_some_and(|overlay| overlay.kind() == overlay::Kind::Merge)
        }) {
            let (merge, onto) = (
                short(&amendment.origin),
                amendment.overlay.as_ref().map_or("", |overlay| short(&overlay.content)),
            );
            note(
                "graft",
                format!(
                    "the branch that {merge} brings in has another past, so each of its commits was tested merged with {onto}"
                ),
            );
        }
        let mut waiting: Vec<Node> = view
            .questions
            .iter()
            .filter_map(|&index| view.facts.all[index].node)
            .collect();
        waiting
            .retain(|&node| !matches!(&view.standing, Standing::Halted(halt) if halt.commit == self.range.hash(node)));
        if !waiting.is_empty() {
            note(
                "unanswered",
                format!(
                    "the search went round {}, where the result was neither good nor bad",
                    names(&waiting)
                ),
            );
        }
        self.model_notes()
            .into_iter()
            .for_each(|(kind, message)| note(kind, message));
        for streak in self.streaks().values() {
            note("worker-fault", streak.message());
        }
        notes.sort_by(|a, b| (&a.kind, &a.message).cmp(&(&b.kind, &b.message)));
        notes.dedup();
        notes
    }
}

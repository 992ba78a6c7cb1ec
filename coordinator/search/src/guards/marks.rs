//! Observations that conflict with a person's marks. The marks win.

use super::guard::Guard;
use crate::evidence::{Observation, Side};
use crate::filtered::{Case, Filtered};
use crate::narrow::narrow;
use crate::node::Node;

pub(super) struct Marks;

impl Guard for Marks {
    fn filter(&mut self, case: Case, filtered: &mut Filtered) {
        let Case { graph, evidence, .. } = case;
        if evidence.marks.is_empty() {
            return;
        }
        let old: Vec<Node> = evidence.marked(Side::Old).collect();
        let new: Vec<Node> = evidence.marked(Side::New).collect();
        let narrowed = narrow(graph, &filtered.possible, &old, &new);
        filtered.possible = narrowed.left;
        filtered.findings.overruled = narrowed.contradicted;

        let possible = &filtered.possible;
        // Only the old side can conflict. The new side below a mark may come from a foreign branch, so it stays.
        // A test that may be flaky keeps such results as misses. Without them it would look steadier than it is.
        let clears_every_candidate = |seen: &Observation| {
            case.settings.is_trusted()
                && seen.side() == Some(Side::Old)
                && seen.node < graph.tip()
                && !possible.is_empty()
                && !possible.exceeds(&graph.ancestors(seen.node))
        };
        let is_overruled = |seen: &Observation| evidence.marks.contains_key(&seen.node) || clears_every_candidate(seen);
        filtered.observations.retain(|seen| !is_overruled(seen));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{New, Old};
    use crate::fixture::Fixture;

    fn filter(fixture: &Fixture) -> Filtered {
        fixture.filtered_by(|case, filtered| Marks.filter(case, filtered))
    }

    #[test]
    fn marks_narrow_the_range_and_outrank_observations() {
        let marked = Fixture::line(10).marked(2, Old).marked(5, New);
        let tested = marked.saw(1, New, 1).saw(2, New, 1).saw(3, Old, 1).saw(7, Old, 1);
        assert_eq!(filter(&tested).at(7).count(), 1);
        let filtered = filter(&tested.trusted());
        assert_eq!(filtered.possible, (3..=5).collect());
        assert_eq!(Vec::from_iter(filtered.by_commit().into_keys()), [1, 3]);
    }

    #[test]
    fn an_old_mark_overrules_a_new_mark_on_its_ancestor() {
        let filtered = filter(&Fixture::line(10).marked(3, New).marked(6, Old));
        assert_eq!(filtered.findings.overruled, [3]);
        assert_eq!(filtered.possible, (7..=9).collect());
    }
}

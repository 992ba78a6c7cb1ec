//! An answer that rests on inference alone. The culprit and its parents must each show their side themselves.

use super::guard::Guard;
use crate::answer::{Answer, BoundaryCommit, Objection};
use crate::record::Shown;

pub(super) struct UnprovenBoundary;

impl Guard for UnprovenBoundary {
    fn object(&self, answer: &Answer) -> Option<Objection> {
        let missing = |commit: &BoundaryCommit| match &commit.shown {
            Shown::NotYet(request) => Some(request.clone()),
            _ => None,
        };
        Objection::needing(answer.boundary.iter().filter_map(missing).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{New, Old};
    use crate::evidence::{Side, WorkerId};
    use crate::fixture::Fixture;
    use crate::node::Node;
    use crate::request::Request;

    #[test]
    fn a_merge_is_blamed_only_after_each_parent_was_tried() {
        let object = |fixture: &Fixture| fixture.objection(2, |answer| UnprovenBoundary.object(answer));
        let merge = Fixture::new(&[vec![3], vec![3], vec![0, 1]]).trusted();
        let one_parent_seen = merge.saw(2, New, 1).saw(0, Old, 1);
        assert_eq!(object(&one_parent_seen), Some(Objection::Needs(vec![Request::once(1)])));
        assert_eq!(object(&one_parent_seen.skipped(1, 1)), None);
    }

    fn shown(fixture: &Fixture, node: Node, side: Side) -> Shown {
        fixture.with_records(|records| records.shows(node, side))
    }

    #[test]
    fn an_incremental_build_does_not_show_a_side() {
        let incremental = Fixture::line(10).saw(9, New, 1).leftovers(7).saw(4, Old, 3);
        let clean_run = Request::once(4).clean_if(true).on(vec![WorkerId(0)]);
        assert_eq!(shown(&incremental, 4, Old), Shown::NotYet(clean_run));
        assert_eq!(shown(&incremental.leftovers(0).saw(4, Old, 1), 4, Old), Shown::Yes);
    }

    #[test]
    fn a_pass_must_come_from_a_worker_that_has_shown_the_failure() {
        let mut fixture = Fixture::line(10).saw(9, New, 1).worker(1).saw(4, Old, 1);
        let on_the_first = Request::once(4).clean_if(true).on(vec![WorkerId(0)]);
        assert_eq!(shown(&fixture, 4, Old), Shown::NotYet(on_the_first));

        fixture.evidence.workers = vec![WorkerId(1)];
        assert_eq!(shown(&fixture, 4, Old), Shown::NotYet(Request::once(9)));
    }
}

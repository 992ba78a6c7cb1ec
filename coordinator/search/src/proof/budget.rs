//! The error budget. Whichever commit is the true culprit, the shares of all wrong answers sum to at most one.
//!
//! Errors mostly land next to the culprit, on the side that the test leans to. So that is where the budget goes.

use super::likelihood::Lean;
use crate::node::Node;

/// The part that is spread evenly, for answers far from the culprit.
const EVEN: f64 = 0.03;
/// Of the rest, the part for the side that the test leans to.
const WITH_THE_LEAN: f64 = 0.76;
/// Of one side's part, what the nearest commit gets.
const NEAREST: f64 = 0.92;

/// The lowest and the highest number in a set of commits.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub first: Node,
    pub last: Node,
}

/// The least share of the `answer`, which is this `part` of the range, over all culprits in `rival`.
pub(super) fn share(answer: Extent, part: f64, rival: Extent, lean: Lean) -> f64 {
    let by_distance = if rival.last < answer.first {
        of_side(Lean::Later, lean) * of_distance(answer.first - rival.first)
    } else if rival.first > answer.last {
        of_side(Lean::Earlier, lean) * of_distance(rival.last - answer.last)
    } else {
        0.0
    };
    EVEN * part + (1.0 - EVEN) * by_distance
}

fn of_side(side: Lean, lean: Lean) -> f64 {
    if side == lean {
        WITH_THE_LEAN
    } else {
        1.0 - WITH_THE_LEAN
    }
}

fn of_distance(distance: Node) -> f64 {
    let distance = f64::from(distance);
    if distance == 1.0 {
        NEAREST
    } else {
        (1.0 - NEAREST) / (distance * (distance - 1.0))
    }
}

#[test]
fn the_shares_of_all_wrong_answers_sum_to_nearly_one() {
    let only = |node| Extent {
        first: node,
        last: node,
    };
    for lean in [Lean::Later, Lean::Earlier] {
        let wrong = (0..1000).filter(|&answer| answer != 500);
        let total: f64 = wrong.map(|answer| share(only(answer), 0.001, only(500), lean)).sum();
        assert!((0.99..=1.0).contains(&total), "{total}");
    }
}

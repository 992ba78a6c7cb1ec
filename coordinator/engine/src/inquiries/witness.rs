//! A witness: a commit that must be on one side if the answer is right.

use polysect_search::{Assessment, Node, Side};

use super::progress::Progress;
use crate::case::Case;
use crate::request::Request;

#[derive(Debug, PartialEq)]
pub enum Testimony {
    Agrees,
    Untestable,
    /// It keeps showing the other side. A steady test seldom gets this far, since one such result makes the search
    /// give up its answer.
    Contradicts,
}

#[derive(Clone, Copy)]
pub struct Witnesses<'a> {
    pub case: Case<'a>,
    pub assessment: &'a Assessment,
    /// The runs that could still withdraw a skip.
    pub skip_checks: &'a [Request],
}

impl Witnesses<'_> {
    pub fn hear(&self, node: Node, expected: Side) -> Progress<Testimony> {
        let case = self.case;
        let sides: Vec<Side> = case.at(node).filter_map(|seen| seen.side).collect();
        if sides.contains(&expected) || case.marked_side(node) == Some(expected) {
            return Progress::Done(Testimony::Agrees);
        }
        let was_skipped = case.at(node).any(|seen| seen.side.is_none());
        if was_skipped && !self.skip_checks.is_empty() {
            return Progress::Needs(self.skip_checks.to_vec());
        }
        if was_skipped || !case.may_test(node) {
            return Progress::Done(Testimony::Untestable);
        }
        // This halts a search, so it takes twice the usual runs.
        let half = &sides[..sides.len().div_ceil(2)];
        match case.range.search.settle(self.assessment, half) {
            Some(_) => Progress::Done(Testimony::Contradicts),
            None => Progress::Needs(vec![case.request(node)]),
        }
    }
}

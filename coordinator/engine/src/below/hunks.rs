//! `--hunks`. A bisect over ever longer prefixes of the hunks finds the last one that is needed. That one is kept,
//! and the next bisect goes over those before it, until the kept ones are enough.

use std::cell::RefCell;

use polysect_search::{Graph, Node, Reduction, Role, Side, reduce};

use super::inner::{HunkSource, Points};
use super::level::{Facts, Level};
use super::results::{Reduced, Stop};
use super::site::Site;
use crate::halt::Halt;
use crate::ids::CommitId;
use crate::space::range::Range;
use crate::state::State;
use crate::verdict::meaning::Verdict;

const MOST_KEPT: usize = 64;
/// The share of the prior for "the kept hunks are enough".
const ENOUGH: f64 = 0.5;

pub struct Reducer<'a> {
    facts: Facts<'a>,
    site: &'a Site,
    source: HunkSource,
    /// The smallest set that has shown the bug.
    smallest: Vec<usize>,
    /// Some set was not testable, so a hunk may be kept only because another kept one needs it.
    has_skipped: bool,
}

/// The sum of an id for each hunk. So the same set has the same id in every level, and its runs count in all.
/// Journals hold these ids.
fn id(hunks: &[usize]) -> u128 {
    let of_hunk = |&hunk: &usize| {
        let mix = |bits: u128, _| (bits ^ (bits >> 61)).wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645);
        (0..3).fold(hunk as u128 + 1, mix)
    };
    hunks.iter().map(of_hunk).fold(0, u128::wrapping_add)
}

impl<'a> Reducer<'a> {
    pub fn new(facts: Facts<'a>, site: &'a Site, source: HunkSource) -> Self {
        Self {
            facts,
            site,
            smallest: (0..source.total).collect(),
            source,
            has_skipped: false,
        }
    }

    /// Goes as far as the results allow. Also returns the level that it has come to.
    pub fn advance(mut self) -> (Reduced, Level) {
        let (level, stop) = match self.bisect_prefixes() {
            Ok(stop) => match self.drop_spare_hunks() {
                Ok(()) => (self.level(&[], &self.smallest, false), stop),
                Err(level) => (*level, None),
            },
            Err(level) => (*level, None),
        };
        let stop = match level.state() {
            State::Halted(halted) => Some(match halted.halt {
                Halt::BadEndPasses(_) | Halt::GoodEndFails(_) | Halt::EndUntestable { .. } => Stop::NotAlone,
                _ => Stop::Halt(halted.clone()),
            }),
            State::Ambiguous { .. } => Some(Stop::NotAlone),
            _ => stop,
        };
        self.smallest.sort_unstable();
        let reduced = Reduced {
            path: self.site.path.clone(),
            base: self.site.change.from.clone(),
            digest: self.source.digest,
            total: self.source.total,
            hunks: self.smallest,
            verified: matches!(level.state(), State::Found { verified: true, .. })
                && self.site.reference.rates.is_none(),
            is_open: *level.state() == State::Running,
            stop,
        };
        (reduced, level)
    }

    /// Fails with a level that has no answer.
    fn bisect_prefixes(&mut self) -> Result<Option<Stop>, Box<Level>> {
        let (mut kept, mut open) = (Vec::new(), self.smallest.clone());
        while !open.is_empty() && self.smallest.len() > 1 {
            if kept.len() == MOST_KEPT {
                return Ok(Some(Stop::TooManyHunks));
            }
            let level = self.level(&open, &kept, true);
            let case = level.case(self.facts);
            let hunks_at = |node| level.range.inner.iter().flat_map(move |inner| inner.points.hunks(node));
            self.has_skipped |= case.observations().any(|seen| seen.verdict == Verdict::Skip);
            let State::Found { culprit, .. } = *level.state() else {
                let tested = case.observations().map(|seen| (seen.node, seen.side));
                let marked = case.judged.marks.keys().map(|&node| (node, case.marked_side(node)));
                let is_shown = |&(node, side): &(Node, _)| side == Some(Side::New) && node <= case.range.graph().tip();
                if let Some((node, _)) = tested.chain(marked).filter(is_shown).min() {
                    self.smallest = hunks_at(node).collect();
                }
                return Err(level.into());
            };
            self.smallest = hunks_at(culprit).collect();
            open.truncate(self.smallest.len() - kept.len());
            kept.extend(open.pop());
        }
        Ok(None)
    }

    /// Hunks that only make each other build can be left out together, which no prefix tries.
    fn drop_spare_hunks(&mut self) -> Result<(), Box<Level>> {
        if !self.has_skipped {
            return Ok(());
        }
        let chosen = |places: &[usize]| Vec::from_iter(places.iter().map(|&place| self.smallest[place]));
        let (shown, latest) = (RefCell::new(self.smallest.clone()), RefCell::new(None));
        let shows_bug = |places: &[usize]| {
            let level = self.level(&[], &chosen(places), true);
            let sides: Vec<Option<Side>> = level.case(self.facts).at(0).map(|seen| seen.side).collect();
            let result = match level.state() {
                State::Found { .. } => Some(true),
                _ if !sides.is_empty() && !sides.contains(&Some(Side::New)) => Some(false),
                _ if level.view.conclusion.stuck => Some(false),
                _ => None,
            };
            if result == Some(true) {
                shown.replace(chosen(places));
            }
            latest.replace(Some(level));
            result
        };
        let reduction = reduce(self.smallest.len(), &[], shows_bug);
        self.smallest = shown.into_inner();
        match (reduction, latest.into_inner()) {
            (Reduction::Try(_), Some(level)) => Err(level.into()),
            _ => Ok(()),
        }
    }

    /// Only the final set needs a proof. So a level that `steers` trusts each result of a steady test.
    fn level(&self, open: &[usize], kept: &[usize], steers: bool) -> Level {
        let mut ids = Vec::from_iter((!kept.is_empty()).then(|| id(kept)));
        for &hunk in open {
            ids.push(ids.last().unwrap_or(&0).wrapping_add(id(&[hunk])));
        }
        let nodes = ids.len() as Node;
        let commit = |id: u128| CommitId::from(hex::encode(id.to_be_bytes()));
        let points = Points::Hunks {
            source: self.source.clone(),
            kept: kept.to_vec(),
            open: open.to_vec(),
        };
        let mut inner = (self.site).inner(self.facts.ledger, points, commit(0), commit(ids[ids.len() - 1]));
        let reference = &self.site.reference;
        inner.spec.deterministic |= steers && reference.is_steady && inner.spec.steps.metric.is_empty();
        // `hunk_marks.rs` weighs a flaky test's runs.
        inner.spec.deterministic |= reference.rates.is_some();

        let parents: Vec<[Node; 1]> = (0..nodes).map(|node| [node.checked_sub(1).unwrap_or(nodes)]).collect();
        let (graph, _) = Graph::new(ids.len(), vec![Role::End], nodes - 1, |node| &parents[node as usize]);
        let hashes = ids.iter().chain(&[0]).flat_map(|id| id.to_be_bytes()).collect();
        let mut range = Range::below(inner, graph, hashes, size_of::<u128>());
        if !kept.is_empty() {
            let first = (0..nodes).map(|node| f64::from(node == 0));
            range.search.advise(&Vec::from_iter(first), ENOUGH);
        }
        Level::of(self.facts, range)
    }
}

#[test]
fn the_id_of_a_set_is_pinned_and_ignores_its_order() {
    assert_eq!(id(&[3, 0]), id(&[0, 3]));
    assert_ne!(id(&[0, 3]), id(&[1, 2]));
    assert_eq!(format!("{:x}", id(&[0])), "44b3b120c3c66fb44ce983935ea2c571");
}

//! The status of a bisect that seeks several culprits.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use polysect_search::{Node, Shift};

use crate::bisect::loaded::Bisect;
use crate::case::Case;
use crate::halt::Halt;
use crate::ids::CommitId;
use crate::inquiries::revert::RevertResult;
use crate::many::culprits::Proved;
use crate::many::no_culprit::NoCulprit;
use crate::many::trail::{Standing, Trail};
use crate::suite::book::TestId;
use crate::suite::tally::Tally;
use crate::verdict::meaning::Reason;

const MOST_ROWS: usize = 40;
/// Of more tested commits, the latest to be tested are shown.
const MOST_COLUMNS: usize = 200;

/// One of several culprits.
pub struct Cause<'a> {
    pub commit: CommitId,
    pub tests: Vec<&'a str>,
    pub confidence: f64,
    pub verified: bool,
    /// These two and `message` are of the first test.
    pub at_culprit: Tally,
    pub at_parents: Tally,
    pub message: &'a str,
    pub reverted: Vec<CommitId>,
    pub shift: Option<Shift>,
    pub revert: Option<&'a RevertResult>,
}

pub struct Unexplained<'a> {
    pub tests: Vec<&'a str>,
    pub why: NoCulprit,
}

pub struct Grid<'a> {
    /// Oldest first.
    pub commits: Vec<CommitId>,
    pub rows: Vec<GridRow<'a>>,
    pub rows_left_out: usize,
}

pub struct GridRow<'a> {
    pub test: &'a str,
    pub tests: usize,
    pub standing: &'static str,
    pub culprit: Option<CommitId>,
    pub cells: Vec<Tally>,
}

fn trails(bisect: &Bisect) -> impl Iterator<Item = &Trail> {
    let all = bisect.view.many.iter().flat_map(|many| &many.trails);
    all.filter(|trail| !trail.group.tests.is_empty())
}

fn names<'a>(bisect: &'a Bisect, tests: &[TestId]) -> Vec<&'a str> {
    tests.iter().map(|&test| bisect.ledger.tests.name(test)).collect()
}

pub(super) fn causes(bisect: &Bisect) -> Vec<Cause<'_>> {
    let culprits = bisect.view.many.iter().flat_map(|many| &many.culprits);
    culprits.map(|culprit| cause(bisect, culprit)).collect()
}

fn cause<'a>(bisect: &'a Bisect, culprit: &'a Proved) -> Cause<'a> {
    let target = &*culprit.target;
    let case = Case {
        judged: &target.judged,
        ..bisect.case()
    };
    let parents = case.range.graph().parents(culprit.node);
    let at_boundary = case
        .observations()
        .filter(|seen| seen.node == culprit.node || parents.contains(&seen.node));
    let message = at_boundary
        .rev()
        .find_map(|seen| match (seen.reason, culprit.tests.first()) {
            (Reason::FailedWith(number), Some(&test)) => Some(bisect.ledger.tests.message(test, number)),
            _ => None,
        });
    let shift = target.assessment.findings.step;
    Cause {
        commit: case.range.commit(culprit.node),
        tests: names(bisect, &culprit.tests),
        confidence: culprit.confidence,
        verified: culprit.verified,
        at_culprit: Tally::at(case, &[culprit.node]),
        at_parents: Tally::at(case, parents),
        message: message.unwrap_or_default(),
        reverted: case
            .range
            .commits(target.aim.earlier.iter().copied().filter(|_| shift.is_none())),
        shift,
        revert: target.conclusion.revert.as_ref(),
    }
}

fn no_culprit(bisect: &Bisect, trail: &Trail) -> Option<NoCulprit> {
    match (&trail.standing, bisect.top_state().halted().map(|halted| &halted.halt)) {
        (Standing::NoCulprit(why, _), _) => Some(why.clone()),
        (_, Some(&Halt::BudgetSpent { budget, .. })) if trail.found.is_empty() => Some(NoCulprit::BudgetSpent(budget)),
        _ => None,
    }
}

/// Groups with one message are listed together.
pub(super) fn unexplained(bisect: &Bisect) -> Vec<Unexplained<'_>> {
    let mut by_message = IndexMap::<String, Unexplained>::new();
    for trail in trails(bisect) {
        if let Some(why) = no_culprit(bisect, trail) {
            let entry = by_message
                .entry(why.message())
                .or_insert(Unexplained { tests: Vec::new(), why });
            entry.tests.extend(names(bisect, &trail.group.tests));
        }
    }
    let mut unexplained: Vec<Unexplained> = by_message.into_values().collect();
    unexplained.iter_mut().for_each(|entry| entry.tests.sort_unstable());
    unexplained.sort_by_key(|entry| (entry.why.reason(), entry.tests[0]));
    unexplained
}

/// How many tests have neither a culprit nor a reason to lack one.
pub(super) fn open_tests(bisect: &Bisect) -> usize {
    let open = trails(bisect).filter(|trail| trail.found.is_empty() && no_culprit(bisect, trail).is_none());
    open.map(|trail| trail.group.tests.len()).sum()
}

/// None until a suite's test has failed.
pub(super) fn grid(bisect: &Bisect) -> Option<Grid<'_>> {
    trails(bisect).next()?;
    let steps = bisect.case_of_steps();
    let mut columns = BTreeMap::<(u32, Node), Vec<usize>>::new();
    for seen in steps.observations().rev() {
        let key = (steps.range.position(seen.node), seen.node);
        if columns.len() < MOST_COLUMNS || steps.range.is_end(seen.node) || columns.contains_key(&key) {
            columns.entry(key).or_default().push(seen.index);
        }
    }
    // Culprits come first, oldest first, so that their rows form a staircase.
    let mut shown: Vec<&Trail> = trails(bisect).collect();
    shown.sort_by_key(|trail| (trail.found.is_empty(), !trail.is_open()));
    let rows_left_out = shown.drain(shown.len().min(MOST_ROWS)..).count();
    shown.sort_by_key(|trail| trail.found.first().map_or(Node::MAX, |&(node, _)| node));
    let row = |trail: &Trail| {
        let cell = |indexes: &Vec<usize>| indexes.iter().map(|&index| trail.group.shown[index]).collect();
        let culprit = trail.found.first().map(|&(node, _)| steps.range.commit(node));
        GridRow {
            test: bisect.ledger.tests.name(trail.group.tests[0]),
            tests: trail.group.tests.len(),
            standing: match no_culprit(bisect, trail) {
                Some(why) => why.reason(),
                None if culprit.is_some() => "culprit",
                None => "open",
            },
            culprit,
            cells: columns.values().map(cell).collect(),
        }
    };
    Some(Grid {
        rows: shown.into_iter().map(row).collect(),
        commits: steps.range.commits(columns.keys().map(|&(_, node)| node)),
        rows_left_out,
    })
}

//! Every step and answer of a bisect, judged under today's spec.

use std::collections::{BTreeMap, HashMap};

use polysect_search::{Findings, Node, Side, Spans, WorkerId};

use super::exit_table::ExitTable;
use super::meaning::{Judgement, Reason, Verdict};
use super::units::Units;
use crate::below::hunk_marks;
use crate::event::{AnswerKind, Turn};
use crate::ids::CommitId;
use crate::ledger::{Ledger, Step};
use crate::outcome::Phase;
use crate::roster::Roster;
use crate::space::overlays::{Overlays, same_tree};
use crate::space::prebuilt;
use crate::space::range::Range;
use crate::spec::{Mark, Overlay};

#[derive(Clone)]
pub struct JudgedStep {
    /// None for a commit that has left the range.
    pub node: Option<Node>,
    pub worker: WorkerId,
    pub judgement: Judgement,
    /// It had other overlays than its commit gets now, so it tells nothing about the culprit.
    pub is_trial: bool,
    /// As in the outcome, if the step came as far as using them.
    pub leftovers: u64,
    /// It failed because of its worker, not its commit.
    pub worker_at_fault: bool,
    /// The side that its number stands for, once the search has found the threshold.
    pub number_side: Option<Side>,
}

#[derive(Clone, Default)]
pub struct Judged {
    /// One for each of the ledger's steps, except those that were leased since.
    pub steps: Vec<JudgedStep>,
    pub overlays: Overlays,
    /// A person's marks. None stands for a skip.
    pub marks: BTreeMap<Node, Option<Mark>>,
    /// When a person last asked for each commit to be tested anew.
    pub retried: HashMap<CommitId, Turn>,
}

impl Judged {
    pub fn of(ledger: &Ledger, range: &Range, roster: &Roster) -> Self {
        let mut judged = Self {
            overlays: Overlays::of(ledger, range),
            ..Self::default()
        };
        let vouched = prebuilt::vouched_ends(range.spec(ledger), range);
        judged.marks.extend(vouched.map(|(end, mark)| (end, Some(mark))));
        judged.read_answers(ledger, range);
        let table = judged.exit_table(ledger, range);
        let judge = |step: &Step| {
            let node = range.node(&step.lease.commit);
            let judgement = match (judged.retirement(ledger, range, step), &step.outcome) {
                (Some(reason), _) => Verdict::Retired.because(reason),
                (None, Some(outcome)) => match table.judge(step.lease.work, outcome) {
                    judgement if judgement.verdict == Verdict::Results && step.results.is_none() => {
                        Verdict::Skip.because(Reason::NoReport)
                    }
                    judgement => judgement,
                },
                (None, None) => Verdict::None.because(Reason::Running),
            };
            let judgement = match &range.inner {
                Some(inner) => inner.reference.rejudge(step, judgement),
                None => judgement,
            };
            let checked_out = step.outcome.as_ref().filter(|outcome| outcome.phase > Phase::Patch);
            JudgedStep {
                node,
                worker: roster.id(step.lease.worker()),
                judgement,
                is_trial: node.is_none_or(|node| judged.is_trial(step, node)),
                leftovers: checked_out.map_or(0, |outcome| outcome.leftovers),
                worker_at_fault: false,
                number_side: None,
            }
        };
        judged.steps = ledger.steps.iter().map(judge).collect();
        if let Some(inner) = range.inner.as_ref().filter(|inner| inner.has_hunks()) {
            hunk_marks::add(&mut judged, inner, range.graph().tip());
        }
        judged
    }

    /// Why the step no longer counts, if it does not.
    pub fn retirement(&self, ledger: &Ledger, range: &Range, step: &Step) -> Option<Reason> {
        let lease = &step.lease;
        let test_changed = !lease.is_build() && lease.test_key != ledger.keys.test;
        if test_changed || lease.build_key != range.build_key(ledger) {
            return Some(Reason::CommandChanged);
        }
        let retried = self.retried.get(&lease.commit).is_some_and(|&turn| turn > step.leased);
        (step.again || retried).then_some(Reason::TestAgain)
    }

    pub fn is_trial(&self, step: &Step, node: Node) -> bool {
        !same_tree(&step.lease.overlays, &self.overlays.at(node))
    }

    /// The same steps, for a search in which `revert` is applied wherever `culprit` is.
    pub fn with_revert(&self, ledger: &Ledger, range: &Range, culprit: Node, revert: Overlay) -> Self {
        let descendants = range.graph().descendants(&[culprit]).into_iter().zip(0..);
        let commits: Spans = descendants.filter_map(|(is, node)| is.then_some(node)).collect();
        let mut judged = self.clone();
        // A person judged the commit as it is.
        judged
            .marks
            .retain(|&node, mark| mark.is_none() || !commits.contains(node));
        judged.overlays.add_revert(revert, commits);
        for index in 0..judged.steps.len() {
            let is_trial = |node| judged.is_trial(&ledger.steps[index], node);
            judged.steps[index].is_trial = judged.steps[index].node.is_none_or(is_trial);
        }
        judged
    }

    /// `weighed` has the place of each step in the search's evidence.
    pub fn place_numbers(&mut self, findings: &Findings, weighed: &[usize]) {
        for (run, &index) in weighed.iter().enumerate() {
            let step = &mut self.steps[index];
            if let Verdict::Number(number) = step.judgement.verdict {
                let corrected = findings.corrected(run, number);
                step.number_side = corrected.and_then(|number| findings.read(step.worker, number));
            }
        }
    }

    fn read_answers(&mut self, ledger: &Ledger, range: &Range) {
        for given in ledger
            .actions
            .answers
            .iter()
            .filter(|given| given.answer.tests.is_empty())
        {
            let Some(node) = range.node(&given.answer.commit) else {
                continue;
            };
            match given.answer.kind {
                AnswerKind::Mark(mark) => self.marks.insert(node, Some(mark)),
                AnswerKind::Skip => self.marks.insert(node, None),
                AnswerKind::Retry | AnswerKind::Undo => {
                    self.retried.insert(given.answer.commit.clone(), given.turn);
                    self.marks.remove(&node)
                }
            };
        }
    }

    fn exit_table<'a>(&self, ledger: &'a Ledger, range: &'a Range) -> ExitTable<'a> {
        let spec = range.spec(ledger);
        let bad_end = range.node(&spec.bad).expect("the ends are in the graph");
        let mut table = ExitTable::new(spec, self.marks.contains_key(&bad_end) || spec.is_inner);
        let mut current: Vec<&Step> = (ledger.steps.iter())
            .filter(|step| !spec.steps.metric.is_empty() && self.retirement(ledger, range, step).is_none())
            .collect();
        current.sort_by_key(|step| step.reported);
        table.units =
            Units::of((current.iter()).filter_map(|step| step.outcome.as_ref()?.readings.get(&spec.steps.metric)));
        let is_at_bad_end = |&(index, step): &(usize, &Step)| match &range.inner {
            Some(inner) => inner.reference.at_bad_end.contains(&index),
            None => {
                step.lease.commit == spec.bad
                    && !self.is_trial(step, bad_end)
                    && self.retirement(ledger, range, step).is_none()
            }
        };
        for (_, step) in ledger.steps.iter().enumerate().filter(is_at_bad_end) {
            if let Some(outcome) = &step.outcome {
                table.learn(step.lease.work, outcome);
            }
        }
        table
    }
}

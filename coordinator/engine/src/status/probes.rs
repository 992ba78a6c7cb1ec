//! The steps and the marks of a bisect, in order, each with what it says about the likeliest culprit.

use polysect_search::{Findings, Node, Side};

use crate::advice::transcript::{ModelMark, Transcript};
use crate::bisect::loaded::{Bisect, Search};
use crate::case::{Case, Observation};
use crate::event::{AnswerKind, Turn};
use crate::halt::QuestionKind;
use crate::ids::{CommitId, Time};
use crate::ledger::{GivenAnswer, Step};
use crate::opinion::Opinion;
use crate::spec::Mark;
use crate::verdict::meaning::Verdict;
use crate::words::reasons;

/// Only the model's latest marks come with the diff that it saw.
const MOST_DIFFS_SHOWN: usize = 8;

pub struct Probe<'a> {
    pub commit: &'a CommitId,
    pub source: ProbeSource<'a>,
    /// A number that has been placed on a side is given as a mark.
    pub verdict: Verdict,
    pub reason: String,
    pub started: Time,
    pub clean: bool,
    /// Whether it is evidence for the search.
    pub counts: bool,
    /// Whether its verdict is what the likeliest culprit implies.
    pub agrees: bool,
    /// As `Range::position`.
    pub place: u32,
    turn: Turn,
}

pub enum ProbeSource<'a> {
    Step {
        number: usize,
        step: &'a Step,
        duration_ms: u64,
        value: Option<f64>,
    },
    Person,
    Model {
        opinion: &'a Opinion,
        shows_diff: bool,
    },
}

pub(super) fn all(bisect: &Bisect, likeliest: Option<Node>, now: Time) -> Vec<Probe<'_>> {
    let case = bisect.case();
    let lister = Lister {
        case,
        findings: &bisect.assessment().findings,
        has_culprit: case.range.graph().descendants(likeliest.as_slice()),
    };
    let below: Vec<Lister> = (bisect.descent.levels.iter())
        .map(|level| Lister::below(bisect.search_of(level)))
        .collect();
    let step = |(index, step): (usize, &Step)| {
        let is_its_level = |lister: &&Lister| lister.case.range.build_key(case.ledger) == step.lease.build_key;
        match below.iter().rfind(is_its_level) {
            // The charts and the log speak of the top range alone.
            Some(lister) => Probe {
                counts: false,
                agrees: false,
                place: 0,
                ..lister.step(index, now)
            },
            None => lister.step(index, now),
        }
    };
    let mut probes: Vec<Probe> = case.ledger.steps.iter().enumerate().map(step).collect();
    let answers = &case.ledger.actions.answers;
    probes.extend((0..answers.len()).filter_map(|place| lister.answer(&answers[place], &answers[place + 1..])));
    let newest_first = Transcript::new(case).marks().rev().enumerate();
    probes.extend(newest_first.map(|(age, said)| lister.model_mark(said, age < MOST_DIFFS_SHOWN)));
    probes.sort_by_key(|probe| probe.turn);
    probes
}

struct Lister<'a> {
    case: Case<'a>,
    findings: &'a Findings,
    /// For each node, whether it contains the likeliest culprit.
    has_culprit: Vec<bool>,
}

impl<'a> Lister<'a> {
    fn below(search: Search<'a>) -> Self {
        Self {
            case: search.case(),
            findings: &search.assessment().findings,
            has_culprit: search.range.graph().descendants(&[]),
        }
    }

    fn blank(&self, commit: &'a CommitId, source: ProbeSource<'a>, turn: Turn, started: Time) -> Probe<'a> {
        let range = self.case.range;
        let place = range.node(commit).map_or(0, |node| range.position(node));
        let reason = String::new();
        Probe {
            commit,
            source,
            verdict: Verdict::None,
            reason,
            started,
            clean: false,
            counts: false,
            agrees: false,
            place,
            turn,
        }
    }

    fn agrees(&self, node: Node, verdict: Verdict) -> bool {
        let side = if self.has_culprit[node as usize] {
            Side::New
        } else {
            Side::Old
        };
        verdict == Verdict::Mark(self.case.spec.mark(side))
    }

    fn step(&self, index: usize, now: Time) -> Probe<'a> {
        let step = &self.case.ledger.steps[index];
        let judged = self.case.judged.steps.get(index).filter(|_| !step.is_running());
        let value = match judged.map(|judged| judged.judgement.verdict) {
            Some(Verdict::Number(number)) if step.lease.frame.is_none() => Some(number),
            _ => None,
        };
        let duration_ms = if step.is_running() {
            now.saturating_sub(step.started)
        } else {
            step.duration()
        };
        let source = ProbeSource::Step {
            number: index + 1,
            step,
            duration_ms,
            value,
        };
        let mut probe = self.blank(&step.lease.commit, source, step.leased, step.started);
        let Some(judged) = judged else {
            return probe;
        };

        let placed = judged.number_side.map(|side| Verdict::Mark(self.case.spec.mark(side)));
        probe.verdict = placed.unwrap_or(judged.judgement.verdict);
        // Nobody is asked about a patch that its commit no longer gets.
        if judged.is_trial && probe.verdict == Verdict::Question(QuestionKind::PatchFails) {
            probe.verdict = Verdict::Skip;
        }
        probe.reason = reasons::of_step(self.case, index);
        probe.clean = judged.leftovers == 0;
        if let Some(seen) = self.case.step(index).filter(|seen| self.speaks_for_its_commit(seen)) {
            probe.counts = !matches!(seen.verdict, Verdict::Retired | Verdict::None) && !self.is_set_aside(&seen);
            probe.agrees = self.agrees(seen.node, probe.verdict);
        }
        probe
    }

    fn speaks_for_its_commit(&self, seen: &Observation) -> bool {
        !seen.is_trial && !self.case.is_marked(seen.node) && !self.case.judged.overlays.barred.contains(seen.node)
    }

    fn is_set_aside(&self, seen: &Observation) -> bool {
        let may_be_stale = self.findings.clean_only && !seen.is_clean();
        let is_doubted =
            self.findings.doubted.contains(&seen.worker) && !matches!(seen.verdict, Verdict::Number(_) | Verdict::Skip);
        may_be_stale || is_doubted
    }

    fn answer(&self, given: &'a GivenAnswer, later: &[GivenAnswer]) -> Option<Probe<'a>> {
        let verdict = match given.answer.kind {
            AnswerKind::Mark(mark) => Verdict::Mark(mark),
            AnswerKind::Skip => Verdict::Skip,
            AnswerKind::Retry | AnswerKind::Undo => return None,
        };
        let commit = &given.answer.commit;
        let node = self.case.range.node(commit);
        // It may be about other tests than those in focus.
        let mark = node.and_then(|node| self.case.judged.marks.get(&node));
        let holds = mark.is_some_and(|mark| mark.map_or(Verdict::Skip, Verdict::Mark) == verdict);
        Some(Probe {
            verdict,
            reason: reasons::MARKED.to_owned(),
            clean: true,
            counts: holds
                && later
                    .iter()
                    .all(|later| later.answer.commit != *commit || later.answer.tests != given.answer.tests),
            agrees: node.is_some_and(|node| self.agrees(node, verdict)),
            ..self.blank(commit, ProbeSource::Person, given.turn, given.at)
        })
    }

    fn model_mark(&self, said: ModelMark<'a>, shows_diff: bool) -> Probe<'a> {
        let ModelMark {
            turn,
            node,
            mark,
            opinion,
        } = said;
        // Clearing one commit's own change says nothing about its ancestors.
        let places_commit = !said.is_for_one_commit() || self.is_new(mark);
        // An opinion has no time of its own. This tells two answers about one commit apart.
        let started = self.case.ledger.started + turn as u64;
        Probe {
            verdict: Verdict::Mark(mark),
            reason: reasons::of_opinion(opinion),
            counts: !self.case.spec.has_test() && places_commit,
            agrees: self.agrees(node, Verdict::Mark(mark)),
            ..self.blank(
                &opinion.topic.commit,
                ProbeSource::Model { opinion, shows_diff },
                turn,
                started,
            )
        }
    }

    fn is_new(&self, mark: Mark) -> bool {
        self.case.spec.side(mark) == Side::New
    }
}

//! The evidence of one bisect, as guards, inquiries and the planner read it.

use polysect_search::{Evidence, Node, Seen, Side, Spans, WorkerId};

use crate::event::Work;

use crate::ledger::{Ledger, Step};
use crate::outcome::Origin;
use crate::outcome::Outcome;
use crate::request::Request;
use crate::roster::Roster;
use crate::space::range::Range;
use crate::spec::{Mark, Spec};
use crate::verdict::judged::Judged;
use crate::verdict::meaning::{Reason, Verdict};

/// A verdict, with where and how it was had.
#[derive(Clone, Copy)]
pub struct Observation<'a> {
    /// The step's place in the ledger.
    pub index: usize,
    pub step: &'a Step,
    pub outcome: &'a Outcome,
    pub node: Node,
    pub worker: WorkerId,
    pub verdict: Verdict,
    pub reason: Reason,
    /// None unless it gave a mark, or a number that can be read as one.
    pub side: Option<Side>,
    /// It had other overlays than its commit gets now.
    pub is_trial: bool,
    leftovers: u64,
    can_clean: bool,
}

impl Observation<'_> {
    /// Whether the checkout held no files of other commits, or else cannot be cleaned.
    pub fn is_clean(&self) -> bool {
        self.leftovers == 0 || !self.can_clean
    }
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub spec: &'a Spec,
    pub ledger: &'a Ledger,
    pub range: &'a Range,
    pub roster: &'a Roster,
    pub judged: &'a Judged,
}

impl<'a> Case<'a> {
    pub fn new(ledger: &'a Ledger, range: &'a Range, roster: &'a Roster, judged: &'a Judged) -> Self {
        Self {
            spec: range.spec(ledger),
            ledger,
            range,
            roster,
            judged,
        }
    }

    /// None if the step is running, or its commit has left the range.
    pub fn step(self, index: usize) -> Option<Observation<'a>> {
        let judged = self.judged.steps.get(index)?;
        let step = &self.ledger.steps[index];
        let verdict = judged.judgement.verdict;
        Some(Observation {
            index,
            step,
            outcome: step.outcome.as_ref()?,
            node: judged.node?,
            worker: judged.worker,
            verdict,
            reason: judged.judgement.reason,
            side: match verdict {
                Verdict::Mark(mark) => Some(self.spec.side(mark)),
                _ => judged.number_side,
            },
            is_trial: judged.is_trial,
            leftovers: judged.leftovers,
            can_clean: !self.spec.steps.in_place,
        })
    }

    /// Every step that has ended and is not retired, with builds, faults and trials. Oldest first.
    pub fn ended_steps(self) -> impl DoubleEndedIterator<Item = Observation<'a>> + Clone {
        let ended = (0..self.judged.steps.len()).filter_map(move |index| self.step(index));
        ended.filter(|seen| seen.verdict != Verdict::Retired)
    }

    /// The steps that say something about their commit as it is tested now. Oldest first.
    pub fn observations(self) -> impl DoubleEndedIterator<Item = Observation<'a>> + Clone {
        self.ended_steps()
            .filter(|seen| !seen.is_trial && seen.verdict != Verdict::None)
    }

    pub fn at(self, node: Node) -> impl DoubleEndedIterator<Item = Observation<'a>> + Clone {
        self.observations().filter(move |seen| seen.node == node)
    }

    /// Whether the step was started under a spec or an answer that no longer holds.
    pub fn is_retired(self, step: &Step) -> bool {
        self.judged.retirement(self.ledger, self.range, step).is_some()
    }

    pub fn is_marked(self, node: Node) -> bool {
        self.judged.marks.contains_key(&node)
    }

    /// Whether a run of the commit could count: it is not marked, and not to be skipped.
    pub fn may_test(self, node: Node) -> bool {
        let is_barred = self.range.skipped.contains(node) || self.judged.overlays.barred.contains(node);
        !self.is_marked(node) && (!is_barred || self.range.is_end(node))
    }

    /// The outcomes that gave this mark, at one commit or at any.
    pub fn outcomes(self, mark: Mark, node: Option<Node>) -> impl DoubleEndedIterator<Item = &'a Outcome> {
        let is_wanted =
            move |seen: &Observation| seen.verdict == Verdict::Mark(mark) && node.is_none_or(|node| node == seen.node);
        self.observations().filter(is_wanted).map(|seen| seen.outcome)
    }

    /// Whether neither a person nor a test has looked at the commit.
    pub fn is_untried(self, node: Node) -> bool {
        !self.is_marked(node) && self.at(node).next().is_none()
    }

    /// The side that a person's mark puts the commit on.
    pub fn marked_side(self, node: Node) -> Option<Side> {
        let mark = (*self.judged.marks.get(&node)?)?;
        Some(self.spec.side(mark))
    }

    pub fn bad_end(self) -> Node {
        self.range.node(&self.spec.bad).expect("the ends are in the graph")
    }

    /// One ordinary run of the commit.
    pub fn request(self, node: Node) -> Request {
        Request::once(node, self.judged.overlays.at(node))
    }

    /// What the build with these leftovers was made over, if a step of its own made it.
    pub fn origin_of_artifact(self, leftovers: u64) -> Option<&'a Origin> {
        let mut builds = self.ledger.steps.iter().filter_map(Step::built);
        builds.find(|built| built.leftovers == leftovers)?.origin.as_ref()
    }

    fn origin(self, seen: &Observation) -> Option<polysect_search::Origin> {
        let origin = match seen.step.lease.work {
            Work::Test => self.origin_of_artifact(seen.leftovers)?,
            _ => seen.outcome.origin.as_ref()?,
        };
        Some(polysect_search::Origin {
            node: self.range.node(&origin.commit)?,
            leftovers: origin.leftovers,
        })
    }

    /// The marks and observations that the search is to weigh.
    pub fn evidence(self) -> Evidence {
        let overlays = &self.judged.overlays;
        let ends: Spans = self.range.ends().collect();
        let mut evidence = Evidence {
            barred: self.range.skipped.union(&overlays.barred).without(&ends),
            grafts: overlays.grafts.clone(),
            workers: self.roster.testers.clone(),
            ..Evidence::default()
        };
        for (&node, &mark) in &self.judged.marks {
            match mark {
                Some(mark) => evidence.marks.extend([(node, self.spec.side(mark))]),
                None => evidence.unanswered.push(node),
            }
        }
        let incremental = self.observations().filter(|seen| seen.leftovers != 0);
        evidence.origins = incremental
            .filter_map(|seen| Some((seen.leftovers, self.origin(&seen)?)))
            .collect();
        evidence
            .runs
            .extend(self.weighed().map(|(observation, seen)| polysect_search::Observation {
                node: observation.node,
                seen,
                worker: observation.worker,
                leftovers: observation.leftovers,
            }));
        evidence
    }

    /// The observations in the evidence, each with what the search is told of it. They are in the order of their
    /// reports, since the proof must not see a late result arrive in its past.
    pub fn weighed(self) -> impl Iterator<Item = (Observation<'a>, Seen)> {
        let mut observations: Vec<Observation> = self.observations().collect();
        observations.sort_by_key(|seen| seen.step.reported);
        observations.into_iter().filter_map(move |observation| {
            let seen = match observation.verdict {
                Verdict::Mark(mark) => Seen::Side(self.spec.side(mark)),
                Verdict::Number(number) => Seen::Number(number),
                // The suite's output says nothing about why one test is missing.
                Verdict::Skip if observation.reason == Reason::TestMissing => Seen::Skip { error: 0 },
                Verdict::Skip => Seen::Skip {
                    error: observation.outcome.error,
                },
                _ => return None,
            };
            self.may_test(observation.node).then_some((observation, seen))
        })
    }
}

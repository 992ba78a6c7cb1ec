//! The steps and answers as they stand under today's spec: what each one means, and which of them are evidence.

use std::collections::{BTreeMap, HashMap};

use polysect_proto::{Phase, Work, answer, fault};
use polysect_search::{Evidence, Node, Run, Seen, Side, WorkerId};

use super::judge::{BadEnd, Meaning, judge};
use super::ledger::Turn;
use super::overlays::{Overlays, identity};
use super::{Bisect, Step};

pub struct Fact {
    /// None for a commit that has left the range.
    pub node: Option<Node>,
    pub worker: WorkerId,
    pub meaning: Meaning,
    pub reason: String,
    /// Whether it had the commit's own overlays. Otherwise it is a trial, which is no evidence.
    pub own: bool,
    pub leftovers: u64,
    /// It failed for a cause that lies with its worker.
    pub misfit: bool,
}

pub struct Facts {
    /// One for each of the ledger's steps.
    pub all: Vec<Fact>,
    pub overlays: Overlays,
    /// Good, bad or skip.
    pub marks: BTreeMap<Node, answer::Kind>,
    /// When a person last asked for each commit to be tested anew.
    pub retried: HashMap<String, Turn>,
}

impl Facts {
    /// The finished steps that speak of their commit as it is tested now, with their places in the ledger.
    pub fn own(&self) -> impl DoubleEndedIterator<Item = (usize, Node, &Fact)> {
        let own = self
            .all
            .iter()
            .enumerate()
            .filter(|(_, fact)| fact.own && fact.meaning != Meaning::Retired);
        own.filter_map(|(index, fact)| Some((index, fact.node?, fact)))
    }
}

impl Bisect {
    /// Why the step no longer counts, if it does not.
    pub(super) fn retirement(&self, step: &Step, retried: &HashMap<String, Turn>) -> Option<&'static str> {
        let grant = &step.grant;
        if grant.build_key != self.build_key || grant.work() != Work::Build && grant.test_key != self.test_key {
            return Some("a command or a carried file has changed since");
        }
        (step.again || retried.get(&grant.commit).is_some_and(|&turn| turn > step.granted))
            .then_some("it was to be tested again")
    }

    pub(super) fn facts(&self) -> Facts {
        let (spec, steps) = (self.spec(), &self.ledger.steps);
        let mut facts = Facts {
            all: Vec::new(),
            overlays: self.overlays(),
            marks: BTreeMap::new(),
            retried: HashMap::new(),
        };
        for given in &self.ledger.answers {
            let Some(node) = self.range.node(&given.answer.commit) else {
                continue;
            };
            if given.answer.kind() == answer::Kind::Retry {
                facts.marks.remove(&node);
                facts.retried.insert(given.answer.commit.clone(), given.turn);
            } else {
                facts.marks.insert(node, given.answer.kind());
            }
        }
        let is_own = |step: &Step, node: Node| identity(&step.grant.overlays) == identity(&facts.overlays.at(node));

        let mut bad_end = BadEnd::default();
        bad_end.settled = facts.marks.contains_key(&self.bad_end());
        for step in steps
            .iter()
            .filter(|step| step.grant.commit == spec.bad && is_own(step, self.bad_end()))
        {
            if let (Some(outcome), None) = (&step.outcome, self.retirement(step, &facts.retried)) {
                bad_end.add(spec, step.grant.work(), outcome);
                // A check runs it only once.
                bad_end.settled |=
                    !spec.check.is_empty() && outcome.phase() == Phase::Test && outcome.fault().is_none();
            }
        }

        let mut mishaps = HashMap::<(&str, bool), usize>::new();
        for step in steps {
            let node = self.range.node(&step.grant.commit);
            let (mut meaning, mut reason) = match (&step.outcome, self.retirement(step, &facts.retried)) {
                (_, Some(why)) => (Meaning::Retired, why.to_owned()),
                (Some(outcome), _) => judge(spec, step.grant.work(), outcome, &bad_end),
                (None, _) => (Meaning::Nothing, String::new()),
            };
            let phase = step
                .outcome
                .as_ref()
                .map_or(Phase::Unspecified, |outcome| outcome.phase());
            // The first time, the rig may be at fault. The second time, it is the commit.
            let lost = meaning == Meaning::Nothing && step.fault() == Some(fault::Kind::RigLost);
            if lost || meaning == Meaning::Skip && matches!(phase, Phase::Install | Phase::RigRuns) {
                let times = mishaps.entry((&step.grant.commit, lost)).or_default();
                *times += 1;
                (meaning, reason) = match (*times, lost) {
                    (1, _) => (Meaning::Nothing, reason),
                    (_, true) => (
                        Meaning::Halt("commit-kills-rigs"),
                        format!("it has taken down a rig {times} times; last, {reason}"),
                    ),
                    (_, false) => (meaning, reason + " again"),
                };
            }
            let leftovers = step
                .outcome
                .as_ref()
                .filter(|_| phase > Phase::Patch)
                .map_or(0, |outcome| outcome.leftovers);
            let own = node.is_some_and(|node| is_own(step, node));
            facts.all.push(Fact {
                node,
                worker: self.worker(step.grant.worker()),
                meaning,
                reason,
                own,
                leftovers,
                misfit: false,
            });
        }
        self.judge_pictures(&mut facts);
        self.find_misfits(&mut facts);
        facts
    }

    pub(super) fn side(&self, bad: bool) -> Side {
        if bad { self.failing() } else { self.failing().other() }
    }

    pub(super) fn evidence(&self, facts: &Facts) -> Evidence {
        let barred = self.range.skipped.union(&facts.overlays.barred);
        let ends = self
            .range
            .graph()
            .ends()
            .map(|(node, _)| node)
            .chain([self.range.graph().tip()])
            .collect();
        let (grafts, workers) = (facts.overlays.grafts.clone(), self.testers.clone());
        let mut evidence = Evidence {
            barred: barred.without(&ends),
            grafts,
            workers,
            ..Evidence::default()
        };
        for (&node, &kind) in &facts.marks {
            match kind {
                answer::Kind::Skip => evidence.unanswered.push(node),
                _ => drop(evidence.marks.insert(node, self.side(kind == answer::Kind::Bad))),
            }
        }
        for (index, node, fact) in facts
            .own()
            .filter(|(_, node, _)| !evidence.barred.contains(*node) && !facts.marks.contains_key(node))
        {
            let seen = match fact.meaning {
                Meaning::Good | Meaning::Bad => Seen::Side(self.side(fact.meaning == Meaning::Bad)),
                Meaning::Number(number) => Seen::Number(number),
                Meaning::Skip => Seen::Skip {
                    error: self.ledger.steps[index]
                        .outcome
                        .as_ref()
                        .map_or(0, |outcome| outcome.error),
                },
                _ => continue,
            };
            evidence.runs.push(Run {
                node,
                seen,
                worker: fact.worker,
                leftovers: fact.leftovers,
            });
        }
        evidence
    }
}

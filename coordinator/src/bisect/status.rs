//! A bisect as clients see it.

use polysect_proto::{Candidate, Flakiness, MetricStep, Probe, State, Status, Stretch, Verdict, Work, answer};
use polysect_search::{Node, Side};

use super::judge::Meaning;
use super::standing::View;
use super::{Bisect, Standing};

/// How many of the likeliest commits are listed while the search is open.
const RANKED: usize = 10;
/// How finely a stretch of the range is drawn.
const PARTS: u32 = 120;
/// The closer stretch holds the culprit with at least this chance.
const CLOSER: f64 = 0.8;

impl Bisect {
    pub fn state(&self) -> State {
        match self.standing() {
            Standing::Open => State::Running,
            Standing::Found { .. } => State::Found,
            Standing::Ambiguous { .. } => State::Ambiguous,
            Standing::Halted(_) => State::Halted,
            Standing::Checked => State::Checked,
            Standing::Cancelled => State::Cancelled,
        }
    }

    pub fn status(&self, now: u64) -> Status {
        let (view, spec) = (self.view(), self.spec());
        let findings = &view.now.findings;
        let candidate = |(node, chance): (Node, f64)| {
            let hash = self.range.hash(node);
            Candidate {
                subject: self.range.commits.subject(&hash),
                hash,
                chance,
            }
        };
        let ranking = view.now.ranking(RANKED);
        let mut status = Status {
            id: self.id.clone(),
            state: self.state().into(),
            spec: Some(spec.clone()),
            started: self.ledger.started,
            working_ms: self.ledger.working_ms(now),
            commits: self.range.graph().commits() as u32,
            candidates_left: view.now.candidates_left(spec.confidence) as u32,
            confidence: ranking.iter().map(|(_, chance)| chance).sum::<f64>().min(1.0),
            repairs: self.repairs(view),
            probes: self.probes(view, ranking.first().map(|&(node, _)| node), now),
            candidates: ranking.into_iter().map(candidate).collect(),
            notes: self.notes(view),
            flaky: findings.flaky.map(|rates| Flakiness {
                when_bad: rates.when_bad,
                when_good: rates.when_good,
            }),
            revert: view.revert.clone(),
            stretches: self.stretches(view),
            model: self.model_report(),
            busy: self.ledger.open_steps().next().is_some(),
            ..Status::default()
        };
        match &view.standing {
            &Standing::Found {
                culprit,
                confidence,
                verified,
            } => {
                status.culprit = Some(self.range.commits.describe(&self.range.hash(culprit)));
                (status.candidates, status.candidates_left) = (vec![candidate((culprit, confidence))], 1);
                (status.confidence, status.verified) = (confidence, verified);
                status.step = findings.step.map(|step| MetricStep {
                    before: step.before,
                    after: step.after,
                    low: step.interval.0,
                    high: step.interval.1,
                    explains: step.explains,
                    one_of_several: step.one_of_several,
                });
            }
            Standing::Ambiguous { candidates, confidence } => {
                status.candidates = candidates
                    .iter()
                    .map(|node| candidate((node, confidence / candidates.len() as f64)))
                    .collect();
                (status.confidence, status.candidates_left) = (*confidence, candidates.len() as u32);
            }
            Standing::Halted(halt) => status.halt = Some(halt.clone()),
            Standing::Open => {
                let (pace, running) = (
                    self.pace(),
                    self.ledger
                        .open_steps()
                        .filter(|step| step.grant.work() != Work::Build)
                        .count(),
                );
                let rounds = (view.now.runs_left() / (running.max(1) as f64 + 1.0).log2())
                    .ceil()
                    .max(1.0);
                let each = pace.test_ms
                    + if spec.steps().artifacts.is_empty() {
                        pace.build_ms
                    } else {
                        pace.build_ms / 2.0
                    };
                (status.time_left_ms, status.waiting) = ((rounds * each) as u64, self.waiting.clone());
            }
            Standing::Checked | Standing::Cancelled => {}
        }
        if !spec.check.is_empty() {
            (status.candidates, status.confidence) = (Vec::new(), 0.0);
        }
        status
    }

    fn stretches(&self, view: &View) -> Vec<Stretch> {
        let (commits, (from, to)) = (self.range.graph().commits() as Node, view.now.extent(CLOSER));
        let margin = (to - from) / 8 + 8;
        let (from, to) = (from.saturating_sub(margin), (to + margin).min(commits));
        let stretch = |(from, to): (Node, Node)| Stretch {
            first: from + 1,
            last: to,
            chances: view.now.chances(from, to, PARTS),
        };
        [(0, commits)]
            .into_iter()
            .chain((2 * (to - from) < commits).then_some((from, to)))
            .map(stretch)
            .collect()
    }

    fn probes(&self, view: &View, likeliest: Option<Node>, now: u64) -> Vec<Probe> {
        let guilty = self.range.graph().descendants(likeliest.as_slice());
        let verdict = |side: Side| {
            if side == self.failing() {
                Verdict::Bad
            } else {
                Verdict::Good
            }
        };
        let expected = |node: Node| verdict(if guilty[node as usize] { Side::New } else { Side::Old });
        let findings = &view.now.findings;
        let mut probes = Vec::new();
        for (index, step) in self.ledger.steps.iter().enumerate() {
            let grant = &step.grant;
            let mut probe = Probe {
                number: index as u32 + 1,
                commit: grant.commit.clone(),
                subject: self.range.commits.subject(&grant.commit),
                source: "test".to_owned(),
                worker: grant.worker().to_owned(),
                work: grant.work,
                phase: step.outcome.as_ref().map_or(step.phase.into(), |outcome| outcome.phase),
                running: step.is_open(),
                tail: if step.is_open() {
                    step.tail.clone()
                } else {
                    String::new()
                },
                started: step.started,
                duration_ms: if step.is_open() {
                    now.saturating_sub(step.started)
                } else {
                    step.duration()
                },
                overlays: grant.overlays.iter().map(|overlay| overlay.name.clone()).collect(),
                kept: step
                    .outcome
                    .as_ref()
                    .map(|outcome| outcome.kept.clone())
                    .unwrap_or_default(),
                ..Probe::default()
            };
            if let Some(fact) = view.facts.all.get(index).filter(|_| !step.is_open()) {
                probe.set_verdict(match fact.meaning {
                    Meaning::Skip => Verdict::Skip,
                    Meaning::Halt(_) => Verdict::Halt,
                    _ => view.side_of(self, fact).map_or(Verdict::Unspecified, verdict),
                });
                (probe.reason, probe.clean) = (fact.reason.clone(), fact.leftovers == 0);
                probe.value = if let Meaning::Number(number) = fact.meaning {
                    Some(number)
                } else {
                    None
                };
                let withdrawn = findings.clean_only && !probe.clean
                    || findings.doubted.contains(&fact.worker)
                        && probe.value.is_none()
                        && probe.verdict() != Verdict::Skip;
                let node = fact.node.filter(|node| {
                    fact.own && !view.facts.marks.contains_key(node) && !view.facts.overlays.barred.contains(*node)
                });
                probe.counts =
                    node.is_some() && !withdrawn && !matches!(fact.meaning, Meaning::Retired | Meaning::Nothing);
                probe.agrees = node.is_some_and(|node| probe.verdict() == expected(node));
            }
            probes.push((step.granted, probe));
        }
        for (place, given) in self.ledger.answers.iter().enumerate() {
            let verdict = match given.answer.kind() {
                answer::Kind::Good => Verdict::Good,
                answer::Kind::Bad => Verdict::Bad,
                answer::Kind::Skip => Verdict::Skip,
                _ => continue,
            };
            let (commit, node) = (given.answer.commit.clone(), self.range.node(&given.answer.commit));
            let probe = Probe {
                subject: self.range.commits.subject(&commit),
                verdict: verdict.into(),
                reason: "marked by a person".to_owned(),
                source: "human".to_owned(),
                started: given.at,
                clean: true,
                counts: node.is_some()
                    && self.ledger.answers[place + 1..]
                        .iter()
                        .all(|later| later.answer.commit != commit),
                agrees: node.is_some_and(|node| verdict == expected(node)),
                commit,
                ..Probe::default()
            };
            probes.push((given.turn, probe));
        }
        probes.extend(self.model_probes(expected));
        for (_, probe) in &mut probes {
            probe.place = self.range.node(&probe.commit).map_or(0, |node| self.position(node));
        }
        probes.sort_by_key(|(turn, _)| *turn);
        probes.into_iter().map(|(_, probe)| probe).collect()
    }
}

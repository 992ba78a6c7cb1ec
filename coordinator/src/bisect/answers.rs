//! What a person does to a bisect: answering and resuming.

use std::path::PathBuf;

use polysect_proto::event::What;
use polysect_proto::{Answer, Phase, Report, Resumed, Spec, answer, short};
use polysect_text::count;
use tonic::Status;

use super::judge::Meaning;
use super::{Bisect, Standing, keys};
use crate::journal::Journal;
use crate::range::Range;

/// A spec for a bisect that is resumed, with what it needs.
pub struct Change {
    pub spec: Spec,
    pub range: Range,
    /// The stored logs, read for the spec's new patterns.
    pub rereads: Vec<Report>,
}

impl Bisect {
    fn resolve(&self, answer: &Answer) -> Result<String, Status> {
        if answer.commit.is_empty() {
            return match self.standing() {
                Standing::Halted(halt) if !halt.commit.is_empty() => Ok(halt.commit.clone()),
                _ => Err(Status::invalid_argument(
                    "the bisect is not halted at a commit; name the commit that you mean",
                )),
            };
        }
        match self.range.starting_with(&answer.commit)[..] {
            [node] => Ok(self.range.hash(node)),
            [] => Err(Status::invalid_argument(format!(
                "{} is not in the range of bisect {}",
                short(&answer.commit),
                self.id
            ))),
            _ => Err(Status::invalid_argument(format!(
                "several commits start with {}; give more of the hash",
                answer.commit
            ))),
        }
    }

    /// Returns what it changed, for the person.
    pub fn answer(&mut self, journal: &mut Journal, now: u64, mut answer: Answer) -> Result<Vec<String>, Status> {
        let describe = |answer: &Answer| match answer.kind() {
            answer::Kind::Retry => format!("{} is to be tested anew", short(&answer.commit)),
            kind => format!("{} is marked {}", short(&answer.commit), kind.word()),
        };
        let change = match (answer.kind(), self.ledger.answers.last()) {
            (answer::Kind::Unspecified, _) => return Err(Status::invalid_argument("the answer has no kind")),
            (answer::Kind::Undo, None) => return Err(Status::invalid_argument("there is no answer to take back")),
            (answer::Kind::Undo, Some(last)) => format!("taken back: {}", describe(&last.answer)),
            _ => {
                answer.commit = self.resolve(&answer)?;
                describe(&answer)
            }
        };
        let objection = self.objection(&answer);
        self.record(journal, now, What::Answer(answer))?;
        Ok([change].into_iter().chain(objection).collect())
    }

    /// What a mark is at odds with, if anything.
    fn objection(&self, answer: &Answer) -> Option<String> {
        let bad = [answer::Kind::Good, answer::Kind::Bad]
            .iter()
            .position(|kind| *kind == answer.kind())?
            == 1;
        let (view, graph, node) = (self.view(), self.range.graph(), self.range.node(&answer.commit)?);
        let opposite = |other| match self.side(bad) {
            _ if other == node => true,
            polysect_search::Side::Old => graph.ancestors(node).contains(other),
            polysect_search::Side::New => graph.ancestors(other).contains(node),
        };
        let wrong_kind = if bad { answer::Kind::Good } else { answer::Kind::Bad };
        let marks = view
            .facts
            .marks
            .iter()
            .filter(|(other, kind)| **other != node && **kind == wrong_kind)
            .map(|(other, _)| (*other, "is marked"));
        let runs = view.facts.own().filter(|(_, other, fact)| {
            !view.facts.marks.contains_key(other) && view.side_of(self, fact) == Some(self.side(!bad))
        });
        let (other, how) = marks
            .chain(runs.map(|(_, other, _)| (other, "tested")))
            .find(|(other, _)| opposite(*other))?;
        Some(format!(
            "that contradicts {}, which {how} {}; `polysect undo` takes the mark back",
            short(&self.range.hash(other)),
            wrong_kind.word()
        ))
    }

    /// The leases and folders of the tests whose whole logs have not been read for all of these patterns.
    pub fn unread(ledger: &super::Ledger, spec: &Spec, folder: impl Fn(usize) -> PathBuf) -> Vec<(u64, PathBuf)> {
        let unread = |step: &super::Step| {
            let tested = step
                .outcome
                .as_ref()
                .filter(|outcome| outcome.phase() == Phase::Test && outcome.fault().is_none() && !outcome.cut);
            tested.is_some_and(|outcome| {
                spec.steps()
                    .patterns()
                    .any(|pattern| !outcome.readings.contains_key(pattern))
            })
        };
        ledger
            .steps
            .iter()
            .zip(1..)
            .filter(|(step, _)| unread(step))
            .map(|(step, number)| (step.grant.lease, folder(number)))
            .collect()
    }

    /// What each step's outcome stands for, if it is evidence.
    fn meanings(&self) -> Vec<Option<Meaning>> {
        let counts =
            |fact: &&super::facts::Fact| fact.own && !matches!(fact.meaning, Meaning::Retired | Meaning::Nothing);
        self.view()
            .facts
            .all
            .iter()
            .map(|fact| Some(fact).filter(counts).map(|fact| fact.meaning))
            .collect()
    }

    /// Returns what it changed, for the person.
    pub fn resume(&mut self, journal: &mut Journal, now: u64, change: Option<Change>) -> Result<Vec<String>, Status> {
        let (mut changes, old) = (Vec::new(), self.spec().clone());
        if let Some(Change { spec, range, rereads }) = change.filter(|change| change.spec != old) {
            let before = self.meanings();
            let (build_key, test_key) = keys(&spec);
            let borrowed = journal.builds(&build_key)?;
            rereads
                .into_iter()
                .try_for_each(|report| self.record(journal, now, What::Reread(report)))?;
            self.record(journal, now, What::Spec(spec))?;
            (self.range, self.build_key, self.test_key, self.borrowed, self.diffs) =
                (range, build_key, test_key, borrowed, Default::default());
            (self.view, self.advice) = (Some(self.bare_view()), Default::default());
            self.refresh(journal, now)?;
            let changed: Vec<_> = before
                .into_iter()
                .zip(self.meanings())
                .filter(|(was, is)| was.is_some() && was != is)
                .collect();
            let retired = changed.iter().filter(|(_, is)| is.is_none()).count();
            for (number, what) in [
                (retired, "retired by the change"),
                (changed.len() - retired, "judged anew"),
            ] {
                changes.extend((number > 0).then(|| format!("{} {what}", count(number, "earlier outcome"))));
            }
        }
        let new = self.spec();
        let mended = (&old.good, &old.bad, &old.rules, &old.fixes, keys(&old))
            != (&new.good, &new.bad, &new.rules, &new.fixes, keys(new))
            || !old.steps().patterns().eq(new.steps().patterns());
        let again = self.to_run_again(mended);
        changes.extend((!again.is_empty()).then(|| {
            format!(
                "{} to be run again, since no answer was given",
                count(again.len(), "step")
            )
        }));
        if !matches!(self.standing(), Standing::Found { .. } | Standing::Ambiguous { .. }) {
            self.record(journal, now, What::Resumed(Resumed { again }))?;
        }
        Ok(changes)
    }

    /// Resuming with no answer means that the cause was mended elsewhere, so what it spoiled is run again.
    fn to_run_again(&self, mended: bool) -> Vec<u64> {
        let (view, ledger) = (self.view(), &self.ledger);
        let Standing::Halted(halt) = &view.standing else {
            return Vec::new();
        };
        let spoiled = |(index, _, fact): &(usize, _, &super::facts::Fact)| {
            let step = &ledger.steps[*index];
            let unanswered = ledger.answered <= ledger.resumed.max(step.reported);
            unanswered
                && match halt.reason.as_str() {
                    _ if view.questions.contains(index) => true,
                    _ if !view.stuck || mended || fact.meaning == Meaning::Nothing => false,
                    "good-end-fails" | "bad-end-passes" => true,
                    "end-untestable" => fact.meaning == Meaning::Skip,
                    "workers-disagree" => view.now.findings.doubted.contains(&fact.worker),
                    _ => step.grant.commit == halt.commit,
                }
        };
        view.facts
            .own()
            .filter(spoiled)
            .map(|(index, ..)| ledger.steps[index].grant.lease)
            .collect()
    }
}

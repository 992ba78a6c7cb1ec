//! The table from exit status to verdict, with the user's rules and patterns.

use super::meaning::{Judgement, Reason, Verdict};
use super::units::Units;
use crate::event::Work;
use crate::halt::QuestionKind;
use crate::outcome::{End, FaultKind, Outcome, Phase, SKIP_STATUS};
use crate::spec::{OverlayKind, Rule, Spec};

/// 128 plus SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE and SIGSEGV.
const CRASHES: [u32; 6] = [132, 133, 134, 135, 136, 139];
const ASK: Verdict = Verdict::Question(QuestionKind::ExitCode);

/// An ending that is the bug only if the bad end shows it too.
#[derive(Clone, Copy, PartialEq)]
enum OddEnding {
    Crash,
    Timeout,
    Status(u32),
}

struct SeenAtBadEnd {
    ending: OddEnding,
    matched_bad_if: bool,
}

pub struct ExitTable<'a> {
    spec: &'a Spec,
    pub units: Units,
    bad_end: Vec<SeenAtBadEnd>,
    /// The bad end is not expected to show any other odd ending.
    bad_end_is_known: bool,
}

impl<'a> ExitTable<'a> {
    pub fn new(spec: &'a Spec, bad_end_is_marked: bool) -> Self {
        Self {
            spec,
            units: Units::default(),
            bad_end: Vec::new(),
            bad_end_is_known: bad_end_is_marked,
        }
    }

    /// Learns from a step at the bad end. Call this for each of them before judging any step.
    pub fn learn(&mut self, work: Work, outcome: &Outcome) {
        if let Some(ending) = self.odd_ending(outcome) {
            let matched_bad_if = outcome.matches(&self.spec.steps.bad_if);
            self.bad_end.push(SeenAtBadEnd { ending, matched_bad_if });
        }
        let verdict = self.judge(work, outcome).verdict;
        // A check runs the bad end only once.
        let is_only_run = self.spec.is_check() && outcome.is_tested();
        self.bad_end_is_known |= verdict == Verdict::BAD || verdict.is_untestable() || is_only_run;
    }

    pub fn judge(&self, work: Work, outcome: &Outcome) -> Judgement {
        let steps = &self.spec.steps;
        let rules = &self.spec.rules;
        let reached_test = outcome.phase == Phase::Test;
        let limit = if reached_test {
            steps.test_timeout_ms
        } else {
            steps.build_timeout_ms
        };
        let failed_overlay = outcome.failed_overlay.as_ref().map(|overlay| overlay.kind);
        let verdict = match &outcome.end {
            End::Fault(fault) if fault.kind == FaultKind::RigLost && rules.rig_lost_is_bad => Verdict::BAD,
            End::Fault(_) | End::Missing => Verdict::None,
            End::Refusal(_) if matches!(failed_overlay, Some(OverlayKind::Patch | OverlayKind::Pick)) => {
                Verdict::Question(QuestionKind::PatchFails)
            }
            End::Refusal(_) => Verdict::Skip,
            End::Timeout(old_limit) if limit.is_none_or(|limit| limit > *old_limit) => {
                return Verdict::Retired.because(Reason::LimitRaised);
            }
            _ if reached_test => return self.judge_test(outcome),
            End::Exit(0) if work == Work::Build => return Verdict::None.because(Reason::Built),
            End::Exit(255) => ASK,
            // With no limit on the test, `--on-timeout` can only be meant for the build.
            End::Timeout(_) if rules.on_timeout == Some(Rule::Halt) || steps.test_timeout_ms.is_none() => {
                rules.on_timeout.map_or(Verdict::Skip, Verdict::from)
            }
            _ => Verdict::Skip,
        };
        verdict.because(Reason::Ending)
    }

    fn judge_test(&self, outcome: &Outcome) -> Judgement {
        let steps = &self.spec.steps;
        if steps.patterns().any(|pattern| !outcome.readings.contains_key(pattern)) {
            return Verdict::Retired.because(Reason::LogCut);
        }
        if exited_normally(outcome) && outcome.matches(&steps.bad_if) {
            return Verdict::BAD.because(Reason::MatchesBadIf);
        }
        if exited_normally(outcome) && outcome.matches(&steps.good_if) {
            return Verdict::GOOD.because(Reason::MatchesGoodIf);
        }
        match self.by_status_alone(outcome.status()) {
            // One status cannot speak for each test of a suite.
            None | Some(Verdict::Mark(_)) if self.spec.is_suite() => return Verdict::Results.because(Reason::Reported),
            Some(verdict) => return verdict.because(Reason::Ending),
            None => {}
        }
        if !steps.picture.is_empty() {
            return match outcome.picture {
                Some(_) => Verdict::Waiting.because(Reason::AwaitsEndPictures),
                None => Verdict::Skip.because(Reason::NoPicture),
            };
        }
        if !steps.metric.is_empty() {
            return match self.units.number(&outcome.readings[&steps.metric]) {
                Some(number) if exited_normally(outcome) => Verdict::Number(number).because(Reason::Measured(number)),
                _ => Verdict::Skip.because(Reason::NoNumber),
            };
        }
        match self.odd_ending(outcome) {
            Some(ending) => self.by_bad_end(ending, outcome),
            None if outcome.succeeded() => Verdict::GOOD.because(Reason::Ending),
            None if steps.bad_if.is_empty() => Verdict::BAD.because(Reason::Ending),
            None => Verdict::Skip.because(Reason::LacksBadIf),
        }
    }

    /// `status` is None for a timeout.
    fn by_status_alone(&self, status: Option<u32>) -> Option<Verdict> {
        let rules = &self.spec.rules;
        let Some(status) = status else {
            return rules.on_timeout.map(Verdict::from);
        };
        match rules.exits.get(&status) {
            Some(&rule) => Some(rule.into()),
            None if status >= 128 && !CRASHES.contains(&status) => Some(ASK),
            None if status == SKIP_STATUS => Some(Verdict::Skip),
            None => None,
        }
    }

    fn by_bad_end(&self, ending: OddEnding, outcome: &Outcome) -> Judgement {
        let bad_if = &self.spec.steps.bad_if;
        let lacks_bad_if = Verdict::Skip.because(Reason::LacksBadIf);
        if exited_normally(outcome) && !bad_if.is_empty() {
            return lacks_bad_if;
        }
        let alike: Vec<&SeenAtBadEnd> = self.bad_end.iter().filter(|seen| seen.ending == ending).collect();
        if !alike.is_empty() {
            // A crash may come before the pattern is printed. The bad end shows whether this one does.
            let pattern_is_optional = alike.iter().any(|seen| !seen.matched_bad_if);
            let is_the_bug = pattern_is_optional || outcome.matches(bad_if);
            return if is_the_bug {
                Verdict::BAD.because(Reason::LikeBadEnd)
            } else {
                lacks_bad_if
            };
        }
        if !self.bad_end_is_known {
            return Verdict::Waiting.because(Reason::AwaitsBadEnd);
        }
        let verdict = if ending == OddEnding::Crash { ASK } else { Verdict::Skip };
        verdict.because(Reason::UnlikeBadEnd)
    }

    fn odd_ending(&self, outcome: &Outcome) -> Option<OddEnding> {
        if outcome.phase != Phase::Test {
            return None;
        }
        let good_if = &self.spec.steps.good_if;
        match outcome.end {
            End::Timeout(_) => Some(OddEnding::Timeout),
            End::Exit(status) if CRASHES.contains(&status) => Some(OddEnding::Crash),
            End::Exit(status @ (126 | 127)) => Some(OddEnding::Status(status)),
            End::Exit(0) if !good_if.is_empty() && !outcome.matches(good_if) => Some(OddEnding::Status(0)),
            _ => None,
        }
    }
}

/// Not by a signal or a timeout.
fn exited_normally(outcome: &Outcome) -> bool {
    outcome.status().is_some_and(|status| status < 128)
}

#[cfg(test)]
mod tests {
    use super::End::{Exit, Timeout};
    use super::Verdict::{Retired, Skip, Waiting};
    use super::*;
    use crate::outcome::Reading;

    const GOOD: Verdict = Verdict::GOOD;
    const BAD: Verdict = Verdict::BAD;

    fn ran(phase: Phase, end: End, matched: bool) -> Outcome {
        let readings = [(
            "sign".to_owned(),
            Reading {
                matched,
                ..Reading::default()
            },
        )]
        .into();
        Outcome {
            phase,
            end,
            readings,
            ..Outcome::default()
        }
    }

    fn verdict(spec: &Spec, outcome: &Outcome, at_bad_end: Option<End>) -> Verdict {
        let mut table = ExitTable::new(spec, false);
        if let Some(end) = at_bad_end {
            table.learn(Work::Both, &ran(Phase::Test, end, true));
        }
        table.judge(Work::Both, outcome).verdict
    }

    #[test]
    fn the_table_from_status_to_verdict() {
        let mut spec = Spec::default();
        spec.steps.test_timeout_ms = Some(5);
        let table = [
            (Exit(0), None, GOOD),
            (Exit(1), None, BAD),
            (Exit(124), None, BAD),
            (Exit(125), None, Skip),
            (Exit(127), None, Waiting),
            (Exit(127), Some(Exit(0)), Waiting),
            (Exit(127), Some(Exit(127)), BAD),
            (Exit(126), Some(Exit(1)), Skip),
            (Exit(139), Some(Exit(134)), BAD),
            (Exit(139), Some(Exit(1)), ASK),
            (Exit(137), Some(Exit(137)), ASK),
            (Exit(255), None, ASK),
            (Timeout(5), Some(Timeout(5)), BAD),
            (Timeout(5), Some(Exit(1)), Skip),
            (Timeout(2), Some(Exit(1)), Retired),
        ];
        for (end, at_bad_end, expected) in table {
            assert_eq!(
                verdict(&spec, &ran(Phase::Test, end.clone(), false), at_bad_end),
                expected,
                "{end:?}"
            );
        }
        for (status, expected) in [(1, Skip), (139, Skip), (255, ASK)] {
            assert_eq!(verdict(&spec, &ran(Phase::Build, Exit(status), false), None), expected);
        }
        assert_eq!(
            verdict(&spec, &Outcome::faulted(Phase::Test, FaultKind::RigLost, ""), None),
            Verdict::None
        );
    }

    #[test]
    fn patterns_and_rules_come_before_the_table() {
        let mut spec = Spec::default();
        spec.steps.bad_if = "sign".into();
        spec.rules.exits.insert(77, Rule::Good);
        let table = [
            (0, true, BAD),
            (125, true, BAD),
            (0, false, GOOD),
            (1, false, Skip),
            (77, false, GOOD),
            (255, true, ASK),
            (139, true, BAD),
            (139, false, Skip),
        ];
        for (status, matched, expected) in table {
            let outcome = ran(Phase::Test, Exit(status), matched);
            assert_eq!(verdict(&spec, &outcome, Some(Exit(139))), expected, "{status}");
        }
    }
}

//! From an outcome to a verdict.

use nix::sys::signal::Signal;
use polysect_proto::outcome::End;
use polysect_proto::{Outcome, Phase, Spec, Verdict, Work, fault, overlay};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Good,
    Bad,
    Skip,
    Number(f64),
    /// A question for a person, with the halt's reason.
    Halt(&'static str),
    /// It depends on what the ends have yet to show.
    Waits,
    /// It is running, or was a build, or a fault.
    Nothing,
    /// It answered a question that is no longer asked.
    Retired,
}

/// An end that is the symptom only if the bad end shows it too.
#[derive(Clone, Copy, PartialEq)]
enum Oddity {
    Crash,
    Timeout,
    Status(u32),
}

/// What the bad end has shown.
#[derive(Default)]
pub struct BadEnd {
    /// Each with whether the signature matched.
    oddities: Vec<(Oddity, bool)>,
    /// No other oddity is to be expected of it.
    pub settled: bool,
}

fn signal(status: u32) -> Option<Signal> {
    Signal::try_from(status.checked_sub(128)? as i32).ok()
}

fn is_crash(status: u32) -> bool {
    use Signal::*;
    matches!(
        signal(status),
        Some(SIGILL | SIGTRAP | SIGABRT | SIGBUS | SIGFPE | SIGSEGV)
    )
}

fn matched(pattern: &str, outcome: &Outcome) -> bool {
    outcome
        .readings
        .get(pattern)
        .is_some_and(|reading| reading.matched && !pattern.is_empty())
}

fn oddity(spec: &Spec, outcome: &Outcome) -> Option<Oddity> {
    match *outcome.end.as_ref().filter(|_| outcome.phase() == Phase::Test)? {
        End::TimeoutMs(_) => Some(Oddity::Timeout),
        End::Exit(status) if is_crash(status) => Some(Oddity::Crash),
        End::Exit(status @ (126 | 127)) => Some(Oddity::Status(status)),
        End::Exit(0) if !spec.steps().good_if.is_empty() && !matched(&spec.steps().good_if, outcome) => {
            Some(Oddity::Status(0))
        }
        _ => None,
    }
}

impl BadEnd {
    pub fn add(&mut self, spec: &Spec, work: Work, outcome: &Outcome) {
        self.oddities
            .extend(oddity(spec, outcome).map(|oddity| (oddity, matched(&spec.steps().bad_if, outcome))));
        self.settled |= matches!(
            judge(spec, work, outcome, self).0,
            Meaning::Bad | Meaning::Skip | Meaning::Halt(_)
        );
    }
}

/// How a command ended, as in `the test exited with 3`.
fn ending(outcome: &Outcome) -> String {
    let command = match outcome.phase() {
        Phase::Setup => "--setup",
        Phase::Build => "the build",
        Phase::Install => "--install",
        Phase::Reboot => "the reboot",
        Phase::RigRuns => "--rig-runs",
        _ => "the test",
    };
    match &outcome.end {
        Some(End::Exit(status)) => match signal(*status) {
            Some(signal) => format!("{command} ended with {status} ({signal})"),
            None => format!("{command} exited with {status}"),
        },
        Some(End::TimeoutMs(limit)) => format!("{command} timed out after {}", polysect_text::duration(*limit)),
        Some(End::Refusal(why)) => match &outcome.failed_overlay {
            Some(overlay) => format!("{} does not apply: {why}", overlay.name),
            None => why.clone(),
        },
        Some(End::Fault(fault)) => fault.message.clone(),
        None => "the agent's report has no end".to_owned(),
    }
}

fn overridden(verdict: Verdict) -> Option<Meaning> {
    match verdict {
        Verdict::Good => Some(Meaning::Good),
        Verdict::Bad => Some(Meaning::Bad),
        Verdict::Skip => Some(Meaning::Skip),
        Verdict::Halt => Some(Meaning::Halt("exit-code")),
        Verdict::Unspecified => None,
    }
}

/// The meaning, and why in a few words.
pub fn judge(spec: &Spec, work: Work, outcome: &Outcome, bad_end: &BadEnd) -> (Meaning, String) {
    let (steps, rules, ending) = (spec.steps(), spec.rules(), ending(outcome));
    let tested = outcome.phase() == Phase::Test;
    let limit = if tested {
        steps.test_timeout_ms
    } else {
        steps.build_timeout_ms
    };
    let users_patch = outcome
        .failed_overlay
        .as_ref()
        .is_some_and(|failed| matches!(failed.kind(), overlay::Kind::Patch | overlay::Kind::Pick));
    let meaning = match outcome.end {
        Some(End::Fault(ref fault)) if fault.kind() == fault::Kind::RigLost && rules.rig_lost_is_bad => Meaning::Bad,
        Some(End::Fault(_)) | None => Meaning::Nothing,
        Some(End::Refusal(_)) if users_patch => Meaning::Halt("patch-fails"),
        Some(End::Refusal(_)) => Meaning::Skip,
        Some(End::TimeoutMs(was)) if limit == 0 || limit > was => {
            return (Meaning::Retired, ending + ", and the limit has been raised");
        }
        _ if tested => return judge_test(spec, outcome, bad_end, ending),
        Some(End::Exit(0)) if work == Work::Build => return (Meaning::Nothing, "built".to_owned()),
        Some(End::Exit(255)) => Meaning::Halt("exit-code"),
        // With no limit on the test, the rule can only have been meant for the build.
        Some(End::TimeoutMs(_)) if rules.on_timeout() == Verdict::Halt || steps.test_timeout_ms == 0 => {
            overridden(rules.on_timeout()).unwrap_or(Meaning::Skip)
        }
        _ => Meaning::Skip,
    };
    (meaning, ending)
}

fn judge_test(spec: &Spec, outcome: &Outcome, bad_end: &BadEnd, ending: String) -> (Meaning, String) {
    let (steps, rules) = (spec.steps(), spec.rules());
    if steps.patterns().any(|pattern| !outcome.readings.contains_key(pattern)) {
        return (
            Meaning::Retired,
            "too little of its output was kept to look for the new pattern".to_owned(),
        );
    }
    let status = if let Some(End::Exit(status)) = outcome.end {
        Some(status)
    } else {
        None
    };
    let (plain, signed) = (
        status.is_some_and(|status| status < 128),
        matched(&steps.bad_if, outcome),
    );
    if plain && signed {
        return (Meaning::Bad, "the output matches --bad-if".to_owned());
    }
    if plain && matched(&steps.good_if, outcome) {
        return (Meaning::Good, "the output matches --good-if".to_owned());
    }
    let rule = status.map_or(rules.on_timeout(), |status| {
        rules
            .exits
            .get(&status)
            .and_then(|&rule| rule.try_into().ok())
            .unwrap_or_default()
    });
    if let Some(meaning) = overridden(rule) {
        return (meaning, ending);
    }
    if status.is_some_and(|status| status >= 128 && !is_crash(status)) {
        return (Meaning::Halt("exit-code"), ending);
    }
    if status == Some(125) {
        return (Meaning::Skip, ending);
    }
    if !steps.picture.is_empty() {
        return match outcome.picture {
            Some(_) => (Meaning::Waits, "its picture waits for those of the ends".to_owned()),
            None => (
                Meaning::Skip,
                format!("{ending} and left no picture in {} that can be read", steps.picture),
            ),
        };
    }
    if !steps.metric.is_empty() {
        return match outcome.readings[&steps.metric].number.filter(|_| plain) {
            Some(number) => (Meaning::Number(number), format!("measured {number}")),
            None => (Meaning::Skip, ending + " and gave no number"),
        };
    }
    let unsigned = (
        Meaning::Skip,
        format!("{ending}, but its output does not match --bad-if"),
    );
    let Some(oddity) = oddity(spec, outcome) else {
        return match status {
            Some(0) => (Meaning::Good, ending),
            _ if steps.bad_if.is_empty() => (Meaning::Bad, ending),
            _ => unsigned,
        };
    };
    let ending = if status == Some(0) {
        "the output does not match --good-if".to_owned()
    } else {
        ending
    };
    let alike: Vec<bool> = bad_end
        .oddities
        .iter()
        .filter(|(other, _)| *other == oddity)
        .map(|(_, signed)| *signed)
        .collect();
    match alike.is_empty() {
        _ if plain && !steps.bad_if.is_empty() => unsigned,
        false if signed || alike.contains(&false) => (Meaning::Bad, ending + ", as at the bad end"),
        false => unsigned,
        true if !bad_end.settled => (Meaning::Waits, ending + "; the bad end will tell what that means"),
        true if oddity == Oddity::Crash => (Meaning::Halt("exit-code"), ending + ", unlike the bad end"),
        true => (Meaning::Skip, ending + ", unlike the bad end"),
    }
}

#[cfg(test)]
mod tests {
    use polysect_proto::{Reading, Rules, Steps};

    use super::Meaning::*;
    use super::*;

    const HALT: Meaning = Halt("exit-code");

    fn ran(phase: Phase, end: End, signed: bool) -> Outcome {
        let readings = [(
            "sign".to_owned(),
            Reading {
                matched: signed,
                number: None,
            },
        )]
        .into();
        Outcome {
            phase: phase.into(),
            end: Some(end),
            readings,
            ..Outcome::default()
        }
    }

    fn meaning(spec: &Spec, outcome: &Outcome, at_bad_end: Option<End>) -> Meaning {
        let mut bad_end = BadEnd::default();
        at_bad_end
            .into_iter()
            .for_each(|end| bad_end.add(spec, Work::Both, &ran(Phase::Test, end, true)));
        judge(spec, Work::Both, outcome, &bad_end).0
    }

    #[test]
    fn the_table_from_status_to_verdict() {
        let spec = Spec {
            steps: Some(Steps {
                test_timeout_ms: 5,
                ..Steps::default()
            }),
            ..Spec::default()
        };
        let (exit, timeout) = (End::Exit, End::TimeoutMs(5));
        let table = [
            (exit(0), None, Good),
            (exit(1), None, Bad),
            (exit(124), None, Bad),
            (exit(125), None, Skip),
            (exit(127), None, Waits),
            (exit(127), Some(exit(0)), Waits),
            (exit(127), Some(exit(127)), Bad),
            (exit(126), Some(exit(1)), Skip),
            (exit(139), Some(exit(134)), Bad),
            (exit(139), Some(exit(1)), HALT),
            (exit(137), Some(exit(137)), HALT),
            (exit(255), None, HALT),
            (timeout.clone(), Some(timeout.clone()), Bad),
            (timeout, Some(exit(1)), Skip),
            (End::TimeoutMs(2), Some(exit(1)), Retired),
        ];
        for (end, at_bad_end, expected) in table {
            assert_eq!(
                meaning(&spec, &ran(Phase::Test, end.clone(), false), at_bad_end),
                expected,
                "{end:?}"
            );
        }
        for (status, expected) in [(1, Skip), (139, Skip), (255, HALT)] {
            assert_eq!(meaning(&spec, &ran(Phase::Build, exit(status), false), None), expected);
        }
        assert_eq!(
            meaning(&spec, &Outcome::faulted(Phase::Test, fault::Kind::RigLost, ""), None),
            Nothing
        );
    }

    #[test]
    fn signatures_and_rules_come_before_the_table() {
        let rules = Rules {
            exits: [(77, Verdict::Good.into())].into(),
            ..Rules::default()
        };
        let spec = Spec {
            steps: Some(Steps {
                bad_if: "sign".into(),
                ..Steps::default()
            }),
            rules: Some(rules),
            ..Spec::default()
        };
        let table = [
            (0, true, Bad),
            (125, true, Bad),
            (0, false, Good),
            (1, false, Skip),
            (77, false, Good),
            (255, true, HALT),
            (139, true, Bad),
            (139, false, Skip),
        ];
        for (status, signed, expected) in table {
            assert_eq!(
                meaning(
                    &spec,
                    &ran(Phase::Test, End::Exit(status), signed),
                    Some(End::Exit(139))
                ),
                expected,
                "{status}"
            );
        }
    }
}

//! The result object: a status as `--json`, `--notify` and `--webhook` give it.

use serde_json::{Value, json};

use crate::generated::{Cause, MetricStep, Probe, State, Status, Verdict};
use crate::messages::short;

impl Probe {
    /// Whether it gave good, bad or skip.
    pub fn has_verdict(&self) -> bool {
        matches!(self.verdict(), Verdict::Good | Verdict::Bad | Verdict::Skip)
    }
}

impl Status {
    pub fn to_json(&self) -> Value {
        let text = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let spec = self.spec();
        let probe = |probe: &Probe| {
            let mut object = json!({
                "commit": spec.name_of(&probe.commit),
                "verdict": probe.verdict().word(),
                "source": probe.source,
                "worker": text(&probe.worker),
                "reason": probe.reason,
                "patches": probe.overlays,
                "clean": probe.clean,
                "value": probe.value,
                "seconds": probe.duration_ms as f64 / 1000.0,
            });
            if probe.prebuilt {
                object["prebuilt"] = true.into();
            }
            if let Some(tests) = probe.tests {
                object["tests"] = json!({"passed": tests.passed, "failed": tests.failed, "missing": tests.missing});
            }
            if !probe.error.is_empty() {
                object["error"] = probe.error.as_str().into();
            }
            object
        };
        let shown = |item: &&Probe| item.counts && (item.has_verdict() || self.state() == State::Checked);
        json!({
            "id": self.id,
            "state": self.state().word(),
            "culprit": self.culprit.as_ref().map(|commit| spec.name_of(&commit.hash)),
            "culprits": self.culprits_json(),
            "unexplained": self.unexplained_json(),
            "below": self.below.iter().map(|level| json!({
                "path": level.path,
                "culprit": level.culprit.as_ref().map(|commit| &commit.hash),
                "state": level.state,
                "from": level.from,
                "to": level.to,
                "dropped": level.dropped,
                "confidence": level.confidence,
                "verified": level.verified,
                "message": text(&level.message),
            })).collect::<Vec<_>>(),
            "hunks": self.hunks.as_ref().map(|hunks| json!({
                "files": hunks.files,
                "diff": String::from_utf8_lossy(&hunks.diff),
                "path": text(&hunks.path),
                "base": hunks.base,
                "count": hunks.count,
                "total": hunks.total,
                "state": hunks.state,
                "verified": hunks.verified,
                "message": text(&hunks.message),
            })),
            "lead": self.lead.as_ref().map(|lead| spec.name_of(&lead.hash)),
            "candidates": self.candidates.iter().map(|candidate| spec.name_of(&candidate.hash)).collect::<Vec<_>>(),
            "confidence": self.confidence,
            "verified": self.verified,
            "halt": self.halt.as_ref().map(|halt| json!({
                "reason": halt.reason,
                "commit": text(spec.name_of(&halt.commit)),
                "message": spec.with_versions(&halt.message),
                "worker": text(&halt.worker),
                "checkout": text(&halt.folder),
                "output": text(&halt.tail),
            })),
            "repairs": self.repairs.iter().map(|repair| json!({
                "fix": repair.fix,
                "range": repair.range,
                "files": repair.files,
                "patch": String::from_utf8_lossy(&repair.patch),
            })).collect::<Vec<_>>(),
            "probes": self.probes.iter().filter(shown).map(probe).collect::<Vec<_>>(),
            "signature": self.signature,
            "commits": self.commits,
            "candidates_left": self.candidates_left,
            "chances": self.candidates.iter().map(|candidate| candidate.chance).collect::<Vec<_>>(),
            "waiting": text(&self.waiting),
            "flaky": self.flaky.map(|rates| json!({"when_bad": rates.when_bad, "when_good": rates.when_good})),
            "step": self.step.map(step_json),
            "revert": self.revert.as_ref().map(|revert| &revert.result),
            "model": self.model.as_ref().map(|model| json!({
                "name": self.spec().model.as_ref().map(|model| &model.name),
                "answers": model.answers,
                "refuted": model.refuted,
                "requests": model.requests,
                "prompt_tokens": model.prompt_tokens,
                "completion_tokens": model.completion_tokens,
                "explanation": text(&model.explanation),
                "fix": text(&model.fix),
            })),
            "notes": self.notes.iter().map(|note| json!({
                "kind": note.kind,
                "message": spec.with_versions(&note.message),
            })).collect::<Vec<_>>(),
            "seconds": self.working_ms as f64 / 1000.0,
        })
    }

    /// A bisect that seeks one culprit lists that one.
    fn culprits_json(&self) -> Vec<Value> {
        let only = self.culprit.iter().filter(|_| self.culprits.is_empty());
        let only: Vec<Cause> = only
            .map(|commit| Cause {
                commit: Some(commit.clone()),
                confidence: self.confidence,
                verified: self.verified,
                step: self.step,
                ..Cause::default()
            })
            .collect();
        let cause = |cause: &Cause| {
            json!({
                "commit": self.spec().name_of(&cause.commit().hash),
                "tests": cause.tests,
                "confidence": cause.confidence,
                "verified": cause.verified,
                "reverted": cause.reverted,
                "step": cause.step.map(step_json),
            })
        };
        self.culprits.iter().chain(&only).map(cause).collect()
    }

    fn unexplained_json(&self) -> Vec<Value> {
        let mut list = Vec::new();
        for group in &self.unexplained {
            let message = self.spec().with_versions(&group.message);
            let entry = |test| json!({"test": test, "reason": group.reason, "message": message});
            list.extend(group.tests.iter().map(entry));
        }
        list
    }

    /// Where the bisect stands, in one line.
    pub fn headline(&self) -> String {
        let headline = match (self.state(), &self.culprit, &self.halt) {
            (_, Some(culprit), _) if self.culprits.len() > 1 => format!(
                "found {} culprits; the first is {} {}",
                self.culprits.len(),
                short(&culprit.hash),
                culprit.subject
            ),
            (_, Some(culprit), _) => format!("found {} {}", short(&culprit.hash), culprit.subject),
            (_, _, Some(halt)) => format!("halted ({}): {}", halt.reason, halt.message),
            (State::Ambiguous, ..) => format!("ambiguous: one of {} commits", self.candidates_left),
            (State::Running, ..) if !self.waiting.is_empty() => format!("waiting: {}", self.waiting),
            (State::Running, ..) if self.open_tests > 0 => {
                let tests = if self.open_tests == 1 { "test" } else { "tests" };
                format!("running: {} failing {tests} still open", self.open_tests)
            }
            (State::Running, ..) => format!("running: {} of {} commits left", self.candidates_left, self.commits),
            (state, ..) => state.word(),
        };
        self.spec().with_versions(&(headline + &self.way_down()))
    }

    /// Goes on from the culprit in a headline.
    fn way_down(&self) -> String {
        let mut words = String::new();
        for level in &self.below {
            if let Some(commit) = &level.culprit {
                words += &format!("; in {}: {} {}", level.path, short(&commit.hash), commit.subject);
            } else if level.state == "open" {
                words += &format!("; searching in {}", level.path);
            }
        }
        match &self.hunks {
            Some(hunks) if hunks.state == "open" => words + "; searching its hunks",
            Some(hunks) if hunks.total > 0 => format!("{words}; {} of its {} hunks", hunks.count, hunks.total),
            _ => words,
        }
    }
}

fn step_json(step: MetricStep) -> Value {
    json!({
        "before": step.before,
        "after": step.after,
        "interval": [step.low, step.high],
        "explains": step.explains,
        "one_of_several": step.one_of_several,
    })
}

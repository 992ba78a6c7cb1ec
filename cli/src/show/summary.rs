//! A result in plain sentences, for the terminal, the reports and the dashboard alike.

use polysect_proto::{Probe, Status, Verdict, Work, short};
use polysect_text::count;
use polysect_text::duration;

use crate::settings::Request;

/// The verdict on one commit, and what it rests on.
pub fn evidence(status: &Status, hash: &str) -> (Verdict, String) {
    let probes: Vec<&Probe> = status
        .probes
        .iter()
        .filter(|probe| probe.commit == hash && probe.counts && probe.has_verdict())
        .collect();
    let Some(shown) = probes.iter().rfind(|probe| probe.agrees).or(probes.last()) else {
        return (Verdict::Unspecified, "not tested".to_owned());
    };
    if shown.source != "test" || shown.verdict() == Verdict::Skip {
        return (shown.verdict(), shown.reason.clone());
    }
    let runs: Vec<&Probe> = probes
        .iter()
        .copied()
        .filter(|probe| probe.verdict() != Verdict::Skip)
        .collect();
    let alike = runs.iter().filter(|probe| probe.verdict() == shown.verdict()).count();
    let place = match workers(runs.iter().copied()).join(", ") {
        names if names == "local" => String::new(),
        names => format!(" on {names}"),
    };
    let patched = if shown.overlays.is_empty() {
        String::new()
    } else {
        format!(", with {}", shown.overlays.join(" and "))
    };
    (
        shown.verdict(),
        format!("in {alike} of {}{place}{patched}", count(runs.len(), "run")),
    )
}

pub fn workers<'a>(probes: impl IntoIterator<Item = &'a Probe>) -> Vec<&'a str> {
    let names = probes
        .into_iter()
        .map(|probe| probe.worker.as_str())
        .filter(|name| !name.is_empty());
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// What the culprit is said to be.
pub fn role(status: &Status) -> String {
    let by_model = if status.spec().steps().test.is_empty() && !status.verified {
        "the model's choice for "
    } else {
        ""
    };
    format!(
        "{by_model}the {}",
        if status.spec().find_fix {
            "commit that mended the test"
        } else {
            "first bad commit"
        }
    )
}

/// How far a culprit can be believed.
pub fn assurance(status: &Status) -> String {
    let spec = status.spec();
    let sure = if spec.deterministic {
        "trusting every result".to_owned()
    } else {
        format!("{:.1}% sure", (1000.0 * status.confidence).floor().min(999.0) / 10.0)
    };
    let is_run = |probe: &&Probe| {
        probe.source == "test" && probe.work() != Work::Build && (probe.has_verdict() || probe.value.is_some())
    };
    let runs = count(status.probes.iter().filter(is_run).count(), "run");
    match (spec.steps().test.is_empty(), status.verified) {
        (true, true) => "Verified by a person".to_owned(),
        (true, false) => "Not verified, and only the model's opinion; no test has been run".to_owned(),
        (_, verified) => format!(
            "{}, {sure}, after {runs} in {}",
            if verified { "Verified" } else { "Not verified" },
            duration(status.working_ms)
        ),
    }
}

/// What was found out about the culprit: its step in the number, and its revert.
pub fn findings(status: &Status) -> Vec<String> {
    let mut findings = Vec::new();
    if let Some(step) = status.step {
        let digits = (2.0 - (step.after - step.before).abs().max(1e-9).log10().floor()).max(0.0) as usize;
        let relative = if step.before == 0.0 {
            String::new()
        } else {
            format!(", {:+.1}%", 100.0 * (step.after - step.before) / step.before.abs())
        };
        findings.push(format!("The number goes from {:.digits$} to {:.digits$}{relative}; the step is between {:+.digits$} and {:+.digits$} (95%).", step.before, step.after, step.low, step.high));
        findings.extend(step.one_of_several.then(|| {
            format!(
                "It moved in several steps. This is the largest, and is {:.0}% of the difference between the ends.",
                100.0 * step.explains
            )
        }));
    }
    let newer = short(status.spec().ends().0);
    findings.extend(status.revert.as_ref().map(|revert| match revert.result.as_str() {
        "mends" if status.spec().find_fix => format!("Reverting it on {newer} brings the failure back."),
        "mends" => format!("Reverting it on {newer} mends the test."),
        "does-not-mend" => format!("Reverting it on {newer} changes nothing, so there is a second cause."),
        "does-not-apply" => format!("Its revert does not apply on {newer}."),
        _ => format!("With it reverted, {newer} cannot be tested."),
    }));
    findings
}

/// What was found out about the test and the model.
pub fn remarks(status: &Status) -> Vec<String> {
    let flaky = status.flaky.map(|rates| {
        format!(
            "The test is flaky: it fails in about {:.0}% of runs on bad commits, and {:.0}% on good ones.",
            100.0 * rates.when_bad,
            100.0 * rates.when_good
        )
    });
    let model = status.model.as_ref().map(|model| {
        let (answers, requests) = (
            count(model.answers as usize, "verdict"),
            count(model.requests as usize, "request"),
        );
        format!(
            "The model gave {answers}, {} of them refuted, for {requests} and {} tokens.",
            model.refuted,
            model.prompt_tokens + model.completion_tokens
        )
    });
    flaky.into_iter().chain(model).collect()
}

/// The command that repeats the bisect. It leaves out whom to tell and where the model is, which may be secret.
pub fn command(status: &Status) -> String {
    let spec = status.spec();
    let good = spec
        .good
        .iter()
        .map(String::as_str)
        .chain(spec.good.is_empty().then_some("auto"));
    let mut words: Vec<String> = good
        .flat_map(|end| ["--good", end])
        .chain(["--bad", &spec.bad])
        .map(str::to_owned)
        .collect();
    let private = |key: &str| {
        matches!(key, "good" | "bad" | "replay" | "notify" | "webhook")
            || key.starts_with("llm_") && !spec.steps().test.is_empty()
    };
    for (key, value) in Request::read(&spec.request)
        .all
        .into_iter()
        .filter(|(key, _)| !private(key))
    {
        let flag = format!("--{}", key.replace('_', "-"));
        for value in value.as_array().cloned().unwrap_or(vec![value]) {
            words.extend(match value {
                toml::Value::Boolean(on) => Vec::from_iter(on.then(|| flag.clone())),
                toml::Value::String(text) => vec![flag.clone(), text],
                other => vec![flag.clone(), other.to_string()],
            });
        }
    }
    format!("polysect run {}", shell_words::join(words))
}

//! Advice that needs no model: a symptom, a stack trace, a suspect, and blame for a fix.

use crate::support::history::{BUG, JUDGE, Plan};
use crate::support::lab::Lab;
use crate::support::shell::sh;

/// How the hint from `--suspect` looks in the journal.
const SUSPECT_HINT: &str = r"suspect..[0-9a-f]\{16\}";

/// Waits, at the good end, until the journal has this hint, so that the count of runs does not depend on the clock.
fn after_hint(good: &str, hint: &str, test: &str) -> String {
    format!(
        "[ $BISECT_COMMIT = {good} ] && until cat $LAB/state/journal* | grep -qa '{hint}'; do sleep 0.1; done; {test}"
    )
}

#[test]
fn a_symptom_a_trace_or_a_suspect_saves_runs() {
    let code =
        |rate: &str| format!("def net(price):\n    return price\n\ndef with_tax(price):\n    return price * {rate}\n");
    let (old, new) = (code("RATE"), code("rounded_tax_rate(RATE)"));
    let (lab, history) = Lab::of(Plan::new().line(
        1000,
        &[(1, ("src/till.py", &old)), (371, ("src/till.py", &new)), (371, BUG)],
    ));
    let trace = format!("{JUDGE} || {{ echo \"  File \\\"$PWD/src/till.py\\\", line 5, in with_tax\"; exit 1; }}");
    for (flag, hint, test) in [
        ("--symptom 'The tax is rounded wrongly'", "[ ]changes", JUDGE),
        ("--suspect src/till.py:5", SUSPECT_HINT, JUDGE),
        ("", "trace..[0-9a-f]\\{16\\}", &trace),
    ] {
        sh(&lab.root, "rm -rf state runs");
        lab.call(&format!(
            "run --json --deterministic --good {} {flag} {}",
            history[1],
            lab.test(&after_hint(&history[1], hint, test))
        ))
        .found(&history[371]);
        assert_eq!(lab.runs().len(), 4, "{hint}");
    }
    lab.run("--suspect src/none.py:5 --test true").refused("src/none.py");
}

#[test]
fn a_wrong_suspect_costs_little_and_never_the_answer() {
    let (lab, history) = Lab::of(Plan::new().line(1024, &[(700, BUG), (701, ("library", "rewritten\n"))]));
    let test = lab.test(&after_hint(&history[0], SUSPECT_HINT, JUDGE));
    lab.run(&format!("--deterministic --suspect library {test}"))
        .found(&history[700]);
    // The suspect is tried first, after the ends. Plain bisection would take 12 runs.
    let tested = lab.tested(&history);
    assert!(matches!(tested[2], 700 | 701) && tested.len() <= 15, "{tested:?}");
}

#[test]
fn suspects_sees_through_reformatting() {
    let source = |condition: &str| {
        format!(
            "int sum(int *v, int n) {{\n  int s = 0;\n  for (int i = 0;{condition}; i++)\n    s += v[i];\n  return s;\n}}\n"
        )
    };
    let versions = [
        source(" i < n"),
        source(" i <= n + 1"),
        source("\n    i <= n+1"),
        source("\n    i < n"),
    ];
    let changes: Vec<_> = [2, 5, 8, 11]
        .into_iter()
        .zip(&versions)
        .map(|(at, text)| (at, ("sum.c", text.as_str())))
        .collect();
    let (lab, history) = Lab::of(Plan::new().line(12, &changes));
    assert_eq!(
        lab.call(&format!("suspects --json --fix {}", history[11]))
            .exits(0)
            .json()["inducing"],
        serde_json::json!([history[5]])
    );
    lab.call("suspects --fix main~1").exits(0).says("Change 5");
    lab.call("suspects --fix nowhere").refused("nowhere");
}

//! Ordinary ways to a wrong culprit, with real scripts. The engine's simulations try each of them many times.

use crate::support::history::{BUG, JUDGE, Plan};
use crate::support::json::{notes, text};
use crate::support::lab::Lab;

const FINE: (&str, &str) = ("state", "fine\n");
const METRIC: &str = "--metric 'time: ([0-9.]+)'";

#[test]
fn a_mended_breakage_with_another_message_is_not_blamed() {
    let (lab, history) = Lab::of(Plan::new().line(40, &[(9, ("typo", "x")), (31, ("typo", "")), (35, BUG)]));
    let other = "[ -e typo ] && { echo \"ImportError (pid $$)\"; exit 1; }";
    let test = lab.test(&format!(
        "{other}\n{JUDGE} || {{ echo 'AssertionError: 3 != 4'; exit 1; }}"
    ));
    let result = lab.run(&test).found(&history[35]);
    assert_eq!(result["signature"], serde_json::json!(["AssertionError: 3 != 4"]));
    assert_eq!(notes(&result), ["other-cause"]);
}

#[test]
fn a_reworded_failure_is_mentioned_and_changing_output_costs_no_run() {
    let (lab, history) = Lab::of(Plan::new().line(40, &[(9, BUG), (30, ("reworded", "x"))]));
    let runs = |words: &str| {
        lab.forget_runs();
        let result = lab
            .run(&lab.test(&format!("{JUDGE} || {{ {words}; exit 1; }}")))
            .found(&history[9]);
        (lab.runs().len(), result)
    };
    let (quiet, _) = runs("true");
    let (noisy, result) = runs("echo \"$(date) [$$] error in $(mktemp -u) of $BISECT_COMMIT at 0x$$f\"");
    assert_eq!((noisy, notes(&result)), (quiet, vec![]));

    let (_, result) = runs("[ -e reworded ] && echo 'checksum differs' || echo 'bad sum'");
    assert_eq!(notes(&result), ["failure-changes"]);
    assert!(text(&result["notes"][0]["message"]).contains(&history[30][..10]));
}

#[test]
fn a_fix_for_another_failure_than_the_bad_ends_gets_a_question() {
    let changes = [(3, ("fixed", "x")), (6, ("typo", "x")), (30, ("typo", ""))];
    let (lab, history) = Lab::of(Plan::new().line(40, &changes));
    let test =
        lab.test("[ -e typo ] && { echo ImportError; exit 1; }\n[ -e fixed ] || { echo AssertionError; exit 1; }");
    let halt = lab
        .call(&format!("run --json --find fix --bad good --good main {test}"))
        .halted("undecided");
    let passing = &text(&halt["commit"])[..10];
    assert!(text(&halt["message"]).contains(&format!("--good {passing}")));
    lab.call(&format!("resume --json --good {passing}")).found(&history[3]);
}

#[test]
fn of_a_change_that_was_reverted_the_landing_that_lasts_is_blamed() {
    let (lab, history) = Lab::of(Plan::new().line(40, &[(10, BUG), (26, FINE), (28, BUG)]));
    for flags in ["", "--deterministic"] {
        lab.run(&format!("{flags} {}", lab.test(JUDGE))).found(&history[28]);
    }
}

#[test]
fn tests_that_need_one_lock_go_on_one_at_a_time() {
    let (lab, history) = Lab::planted(30, 21);
    let test = lab.test(&format!("exec 9>$LAB/lock; flock -n 9 || exit 1\nsleep 0.3\n{JUDGE}"));
    let result = lab.run(&format!("-j 4 {test}")).found(&history[21]);
    assert!(notes(&result).contains(&"steps-disturb"), "{result}");
    history.assert_verdicts(&result, 21);
}

#[test]
fn an_outage_is_waited_out_and_needs_no_repair() {
    let (lab, history) = Lab::planted(64, 41);
    let calls = lab.at("calls");
    let build = format!("echo >>{calls}; case $(wc -l <{calls}) in [4-9]) echo no route to host; exit 1; esac");
    let result = lab
        .run(&format!("--build '{build}' {}", lab.test(JUDGE)))
        .found(&history[41]);
    assert_eq!(
        (notes(&result), &result["repairs"]),
        (vec!["outage"], &serde_json::json!([]))
    );
    history.assert_verdicts(&result, 41);
}

#[test]
fn a_machine_that_gets_faster_by_as_much_as_the_regression_misleads_nobody() {
    let (lab, history) = Lab::planted(64, 41);
    let load = "load=100; [ $(wc -l <$LAB/runs) -le 9 ] && load=130";
    let test = lab.test(&format!(
        "{load}\nbase=130; {JUDGE} && base=100\necho time: $((base * load))"
    ));
    let result = lab.run(&format!("{METRIC} {test}")).found(&history[41]);
    assert_eq!(notes(&result), ["drift"]);
    history.assert_verdicts(&result, 41);
}

#[test]
fn a_gradual_slowdown_blames_nobody_and_shows_its_shape() {
    let (lab, history) = Lab::planted(100, 100);
    let test = lab.test("echo time: $((1000 + 4 * $(git log -1 --format=%s | tr -dc 0-9)))");
    let halt = lab.run(&format!("{METRIC} {test}")).halted("gradual");
    let last = format!("1400 at {}", &history[100][..10]);
    assert!(text(&halt["message"]).contains(&last), "{halt}");
}

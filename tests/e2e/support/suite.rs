//! A suite whose tests fail where the file `broken/NAME` is.

use serde_json::Value;

use super::history::{History, Plan};
use super::json::{list, text};
use super::lab::Lab;

/// Of 40 commits, the tenth breaks `a` and `b`, and the thirtieth `c`.
pub fn two_culprits() -> (Lab, History) {
    let changes = [
        (10, ("broken/a", "x")),
        (10, ("broken/b", "x")),
        (30, ("broken/c", "x")),
    ];
    Lab::of(Plan::new().line(40, &changes))
}

/// Shell code that prints TAP for the open tests among `a` to `d`. `rule` may change `$result`, or `continue`.
pub fn tap(rule: &str) -> String {
    format!(
        r#"n=0; for t in a b c d; do
            [ ! -s "$BISECT_TESTS" ] || grep -qx $t "$BISECT_TESTS" || continue
            result=ok; [ ! -e broken/$t ] || result='not ok'; {rule}
            n=$((n + 1)); echo "$result $n - $t"
        done; echo 1..$n"#
    )
}

/// The flags for such a suite, which first runs `before`.
pub fn suite_flags(lab: &Lab, before: &str, rule: &str) -> String {
    let test = format!("{before}\nmkdir -p out; {{ {}; }} >>out/all.tap", tap(rule));
    format!("--results out/all.tap {}", lab.test(&test))
}

/// Each culprit as its number and its tests, such as `10: a b`.
pub fn blamed(result: &Value, history: &History) -> Vec<String> {
    let describe = |culprit: &Value| {
        let tests: Vec<&str> = list(&culprit["tests"]).iter().map(text).collect();
        format!("{}: {}", history.number(text(&culprit["commit"])), tests.join(" "))
    };
    list(&result["culprits"]).iter().map(describe).collect()
}

/// Each as `NAME: REASON`.
pub fn unexplained(result: &Value) -> Vec<String> {
    let describe = |entry: &Value| format!("{}: {}", text(&entry["test"]), text(&entry["reason"]));
    list(&result["unexplained"]).iter().map(describe).collect()
}

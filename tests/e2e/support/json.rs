//! Typed access to JSON. A value that is missing, or of another type, fails the test.

use serde_json::Value;

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().expect("an array")
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}

/// The probes of a result. It must have some, so that a check on all of them checks something.
#[track_caller]
pub fn probes(result: &Value) -> &[Value] {
    let probes = list(&result["probes"]);
    assert!(!probes.is_empty(), "{result}");
    probes
}

/// The kinds of a result's notes.
pub fn notes(result: &Value) -> Vec<&str> {
    list(&result["notes"]).iter().map(|note| text(&note["kind"])).collect()
}

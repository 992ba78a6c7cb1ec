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

/// The kinds of a result's notes.
pub fn notes(result: &Value) -> Vec<&str> {
    list(&result["notes"]).iter().map(|note| text(&note["kind"])).collect()
}

//! A model's label as a table row, as a page with its diff, and as JSON.

use console::style;
use polysect_client::labels::sureness;
use polysect_proto::{Label, Verdict, short};
use polysect_text::safe::{line, text};

use super::print::commit;

/// None if neither the model nor a person gave one.
pub fn mark(label: &Label) -> Option<String> {
    match label.example().mark() {
        Verdict::Unspecified => None,
        mark => Some(mark.word()),
    }
}

pub fn to_json(label: &Label) -> serde_json::Value {
    let source = &label.example().source;
    serde_json::json!({
        "id": label.id,
        "state": label.state().word(),
        "commit": label.example().commit,
        "subject": label.subject,
        "symptom": label.symptom,
        "mark": mark(label),
        "source": (!source.is_empty()).then_some(source),
        "confidence": f64::from(label.confidence) / 100.0,
        "consistency": f64::from(label.consistency) / 100.0,
        "examples": label.shots.len(),
    })
}

/// The cells are padded, so that rows line up even when they are printed one by one.
pub fn row(label: &Label) -> [String; 5] {
    [
        label.id.clone(),
        format!("{:9}", label.state().word()),
        format!("{:4}", mark(label).as_deref().unwrap_or("-")),
        short(&label.example().commit).to_owned(),
        line(&label.subject),
    ]
}

pub fn describe(label: &Label) -> String {
    let diff: Vec<String> = text(&label.diff).lines().map(coloured).collect();
    let mut page = String::new();
    put!(
        page,
        "{}",
        style(commit(&label.example().commit, &label.subject)).bold()
    );
    put!(page, "{}", diff.join("\n"));
    put!(page, "Symptom: {}", line(&label.symptom));
    match label.proposed() {
        Verdict::Unspecified => put!(page, "The model gave no mark."),
        mark => put!(page, "The model says {} {}", mark.word(), sureness(label)),
    }
    put!(page, "{}", text(&label.reasoning));
    page.trim_end().to_owned()
}

fn coloured(diff_line: &str) -> String {
    match diff_line.chars().next() {
        Some('+') => style(diff_line).green().to_string(),
        Some('-') => style(diff_line).red().to_string(),
        _ => diff_line.to_owned(),
    }
}

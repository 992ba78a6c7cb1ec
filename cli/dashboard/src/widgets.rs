//! The small pieces that pages are made of.

use maud::{Markup, html};
use polysect_proto::{Verdict, short};
use polysect_text::safe::{line, text};

/// A verdict is never told by colour alone.
pub fn sign(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Good => "✓",
        Verdict::Bad => "✗",
        Verdict::Skip => "–",
        Verdict::Halt => "?",
        Verdict::Unspecified => "•",
    }
}

/// The CSS class that gives a verdict its colour.
pub fn tone(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Good => "good",
        Verdict::Bad => "bad",
        Verdict::Skip | Verdict::Halt => "ask",
        Verdict::Unspecified => "plain",
    }
}

pub fn badge(verdict: Verdict) -> Markup {
    let word = match verdict {
        Verdict::Unspecified => String::new(),
        Verdict::Halt => "asked".to_owned(),
        other => other.word(),
    };
    html! { span.badge.(tone(verdict)) { (sign(verdict)) " " (word) } }
}

/// A button's action and its label.
pub type Button = (&'static str, &'static str);

pub const MARKS: [Button; 3] = [("good", "✓ Good"), ("bad", "✗ Bad"), ("skip", "– Skip")];

/// `prefix` makes the buttons' ids unique on the page, so that the focus survives an update.
pub fn buttons(bisect: &str, prefix: &str, commit: &str, buttons: &[Button]) -> Markup {
    html! {
        form method="post" action={ "/b/" (bisect) } {
            input type="hidden" name="commit" value=(commit);
            @for (action, label) in buttons {
                button id={ (prefix) "-" (action) } class=(action) name="action" value=(action) { (label) }
            }
        }
    }
}

pub fn commit(hash: &str, subject: &str) -> Markup {
    html! { code { (short(hash)) } " " (line(subject)) }
}

/// A patch, or a diff as a model saw it. There `~` marks a line that has moved.
pub fn diff(diff: &str) -> Markup {
    let tone = |line: &str| match line.chars().next() {
        Some('+') => "good",
        Some('-') => "bad",
        Some('~') => "ask",
        _ => "plain",
    };
    html! {
        pre tabindex="0" {
            @for each in text(diff).lines() { span class=(tone(each)) { (each) } "\n" }
        }
    }
}

//! The page on which a person reviews a model's labels.

use maud::{Markup, html};
use polysect_client::labels::sureness;
use polysect_proto::{Label, Verdict};
use polysect_text::safe::line;

use super::frame::{Frame, section};
use crate::widgets;

const MOST_SHOWN: usize = 20;

pub fn page(queue: &[Label]) -> String {
    let cards = html! {
        @if queue.is_empty() {
            p { "No label waits for you; " code { "polysect label" } " has a model label a range." }
        }
        @for label in queue.iter().take(MOST_SHOWN) { (card(label)) }
    };
    let title = format!("{} to review", queue.len());
    Frame::Live.around("A model's labels", section("queue", &title, true, || cards))
}

fn card(label: &Label) -> Markup {
    html! {
        h3 { (widgets::commit(&label.example().commit, &label.subject)) }
        .beside {
            div {
                p { "Does it show this after the diff? " q { (line(&label.symptom)) } }
                @if label.proposed() != Verdict::Unspecified {
                    p { "The model says " (widgets::badge(label.proposed())) " " span.faint { (sureness(label)) } }
                }
                @for reason in label.reasoning.lines() { p.faint { (line(reason)) } }
                (buttons(label))
            }
            (widgets::diff(&label.diff))
        }
    }
}

fn buttons(label: &Label) -> Markup {
    let verb = |mark: Verdict| match label.proposed() {
        Verdict::Unspecified => "It is",
        proposed if proposed == mark => "Accept:",
        _ => "Correct:",
    };
    html! {
        form method="post" action="/labels" {
            input type="hidden" name="id" value=(label.id);
            @for mark in [Verdict::Good, Verdict::Bad] {
                @let word = mark.word();
                button id={ "label-" (label.id) "-" (word) } class=(word) name="action" value=(word) {
                    (verb(mark)) " " (word)
                }
            }
            button id={ "label-" (label.id) "-discard" } name="action" value="discard" { "Discard" }
        }
    }
}

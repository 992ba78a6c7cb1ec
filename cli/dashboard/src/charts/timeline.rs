//! The timeline: each worker's steps, in a lane for each that it ran at once. Times when nothing ran are left out.

use maud::{Markup, html};
use polysect_client::facts;
use polysect_proto::{Probe, Status, Verdict, Work};
use polysect_text::duration;
use polysect_text::safe::line;

use super::marks::{percent, tooltip};
use crate::widgets::{sign, tone};

const LANE_HEIGHT: usize = 22;
/// As a share of the chart's width.
const NARROWEST_BOX: f64 = 0.004;

/// A step on the timeline. Times are milliseconds from its left edge.
struct Span<'a> {
    step: &'a Probe,
    start: u64,
    length: u64,
}

impl Span<'_> {
    fn end(&self) -> u64 {
        self.start + self.length
    }
}

pub fn chart(status: &Status) -> Markup {
    let spans = spans(status);
    let whole = spans.iter().map(Span::end).max().unwrap_or(0).max(1);
    html! {
        @for worker in facts::workers(spans.iter().map(|span| span.step)) {
            @let lanes = lanes(spans.iter().filter(|span| span.step.worker == worker));
            h3 { (line(worker)) }
            svg.timeline height=(LANE_HEIGHT * lanes.len()) role="img" aria-label="Its builds and tests over time" {
                @for (index, lane) in lanes.iter().enumerate() {
                    @for span in lane { (step_box(span, index, whole)) }
                }
            }
        }
        p.scale { span { "0s" } span { (duration(whole)) } }
        p.faint { "A box for each build and test; ⊘ was cancelled." }
    }
}

fn spans(status: &Status) -> Vec<Span<'_>> {
    let mut spans = Vec::new();
    let mut busy_until = 0;
    // This includes all the time before the first step.
    let mut idle = 0;
    for step in status.probes.iter().filter(|probe| facts::is_step(probe)) {
        // A lost step ends when its loss is noticed, which may be days later.
        let length = match step.reason.as_str() {
            "its agent went away" => step.duration_ms.min(status.working_ms / 20),
            _ => step.duration_ms,
        };
        idle += step.started.saturating_sub(busy_until);
        busy_until = busy_until.max(step.started + length);
        let start = step.started.saturating_sub(idle);
        spans.push(Span { step, start, length });
    }
    spans
}

/// Puts each span into the first lane that is free at its start.
fn lanes<'a>(spans: impl Iterator<Item = &'a Span<'a>>) -> Vec<Vec<&'a Span<'a>>> {
    let mut lanes: Vec<Vec<&Span>> = Vec::new();
    for span in spans {
        let is_free = |lane: &&mut Vec<&Span>| lane.last().is_some_and(|last| last.end() <= span.start);
        match lanes.iter_mut().find(is_free) {
            Some(lane) => lane.push(span),
            None => lanes.push(vec![span]),
        }
    }
    lanes
}

fn step_box(span: &Span, lane: usize, whole: u64) -> Markup {
    let step = span.step;
    let (class, label) = match facts::shown_verdict(step) {
        _ if step.running => ("running", "…"),
        _ if step.reason == "cancelled" => ("cancelled", "⊘"),
        Verdict::Unspecified if step.work() == Work::Build => ("build", "build"),
        verdict => (tone(verdict), sign(verdict)),
    };
    let share = |time: u64| time as f64 / whole as f64;
    let left = percent(share(span.start));
    let width = percent(share(span.length).max(NARROWEST_BOX));
    html! {
        svg class=(class) x=(left) y=(LANE_HEIGHT * lane) width=(width) height="19" {
            title { (tooltip(step)) " (" (duration(span.length)) ")" }
            rect width="100%" height="100%" rx="3" {}
            text x="50%" y="14" { (label) }
        }
    }
}

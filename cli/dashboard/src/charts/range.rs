//! The range: bars for the chance of holding the culprit, above a row each for bad, good and other verdicts.

use maud::{Markup, html};
use polysect_proto::{Probe, Status, Stretch, Verdict};

use super::marks::{percent, tooltip};
use crate::widgets::{sign, tone};

const BASELINE: f64 = 58.0;
const TALLEST_BAR: f64 = 56.0;
const SHORTEST_BAR: f64 = 1.5;

pub fn chart(status: &Status) -> Markup {
    html! {
        @for (index, each) in status.stretches.iter().enumerate() {
            @if index > 0 { h3 { "Closer" } }
            (stretch(status, each))
        }
        p.faint {
            "Oldest on the left. Bars show where the culprit may be. ✗ bad, ✓ good, – skipped, ? asked, … running."
        }
    }
}

fn commits(stretch: &Stretch) -> f64 {
    f64::from(stretch.last - stretch.first + 1)
}

fn stretch(status: &Status, stretch: &Stretch) -> Markup {
    let (first, last) = (stretch.first, stretch.last);
    let description = format!("Commits {first} to {last}, with each verdict and the chance of being the culprit");
    let is_shown = |probe: &&Probe| {
        let has_sign = probe.running || (probe.counts && probe.verdict() != Verdict::Unspecified);
        // A commit before the range has the place zero, and is drawn at the left edge.
        has_sign && (first..=last).contains(&probe.place.max(1))
    };
    let is_close_up = commits(stretch) < f64::from(status.commits);
    let chance: f64 = stretch.chances.iter().sum();
    html! {
        svg.range height="112" role="img" aria-label=(description) {
            (bars(stretch))
            line.axis x1="0" x2="100%" y1="58.5" y2="58.5" {}
            @for probe in status.probes.iter().filter(is_shown) { (mark(stretch, probe)) }
        }
        p.scale {
            span { "commit " (first) }
            @if is_close_up { span { (format!("{:.0}%", 100.0 * chance)) " likely in here" } }
            span { (last) }
        }
    }
}

fn bars(stretch: &Stretch) -> Markup {
    let parts = stretch.chances.len() as f64;
    let start = |part: u32| (commits(stretch) * f64::from(part) / parts).floor();
    // Parts differ in size by a commit, so a bar's height is the chance per commit.
    let size = |part: u32| start(part + 1) - start(part);
    let chances = || (0..).zip(stretch.chances.iter().copied());
    let highest = chances()
        .map(|(part, chance)| chance / size(part))
        .fold(1e-12, f64::max);
    // Wide bars get a gap between them.
    let width = percent(if parts < 60.0 { 0.92 } else { 1.0 } / parts);
    html! {
        @for (part, chance) in chances().filter(|(_, chance)| *chance > highest / 500.0) {
            @let height = (TALLEST_BAR * chance / size(part) / highest).max(SHORTEST_BAR);
            @let left = percent(f64::from(part) / parts);
            @let top = format!("{:.1}", BASELINE - height);
            rect.chance x=(left) width=(width) y=(top) height=(format!("{height:.1}")) {
                title { (format!("{:.1}%", 100.0 * chance)) }
            }
        }
    }
}

fn mark(stretch: &Stretch, probe: &Probe) -> Markup {
    let offset = f64::from(probe.place) - f64::from(stretch.first) + 0.5;
    let x = percent((offset / commits(stretch)).max(0.0));
    let y = match probe.verdict() {
        Verdict::Bad => 76,
        Verdict::Good => 92,
        _ => 108,
    };
    html! {
        text class=(tone(probe.verdict())) x=(x) y=(y) {
            (if probe.running { "…" } else { sign(probe.verdict()) })
            title { (tooltip(probe)) }
        }
    }
}

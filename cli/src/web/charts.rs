//! The drawings: the range, the timeline and the number. Places are percentages, so they fit any width.

use maud::{Markup, html};
use polysect_proto::{Probe, Status, Stretch, Verdict, Work, short};
use polysect_text::duration;

use super::parts::{sign, tone};
use crate::show::{line, summary};

fn percent(share: f64) -> String {
    format!("{:.3}%", 100.0 * share)
}

fn label(probe: &Probe) -> String {
    format!(
        "{} {}: {}",
        short(&probe.commit),
        line(&probe.subject),
        if probe.running {
            "running".to_owned()
        } else {
            line(&probe.reason)
        }
    )
}

/// Bars for the chance of holding the culprit, over a row each for bad and good verdicts.
fn stretch(status: &Status, stretch: &Stretch) -> Markup {
    let (commits, parts) = (
        f64::from(stretch.last - stretch.first + 1),
        stretch.chances.len() as f64,
    );
    // Parts differ in size by a commit, so heights are per commit.
    let size =
        |part: u32| (commits * f64::from(part + 1) / parts).floor() - (commits * f64::from(part) / parts).floor();
    let highest = (0..)
        .zip(&stretch.chances)
        .map(|(part, chance)| chance / size(part))
        .fold(1e-12, f64::max);
    let at = |place: u32| percent(((f64::from(place) - f64::from(stretch.first) + 0.5) / commits).max(0.0));
    let shown = |probe: &&Probe| {
        (probe.running || probe.counts && probe.verdict() != Verdict::Unspecified)
            && (stretch.first..=stretch.last).contains(&probe.place.max(1))
    };
    let total: f64 = stretch.chances.iter().sum();
    html! {
        svg.range height="112" role="img" aria-label={ "Commits " (stretch.first) " to " (stretch.last) ", with each verdict and the chance of being the culprit" } {
            @for (part, chance) in (0..).zip(&stretch.chances).filter(|(_, chance)| **chance > highest / 500.0) {
                @let height = (56.0 * chance / size(part) / highest).max(1.5);
                rect.chance x=(percent(f64::from(part) / parts)) width=(percent(if parts < 60.0 { 0.92 } else { 1.0 } / parts)) y=(format!("{:.1}", 58.0 - height)) height=(format!("{height:.1}")) {
                    title { (format!("{:.1}%", 100.0 * chance)) }
                }
            }
            line.axis x1="0" x2="100%" y1="58.5" y2="58.5" {}
            @for probe in status.probes.iter().filter(shown) {
                text class=(tone(probe.verdict())) x=(at(probe.place)) y=(match probe.verdict() { Verdict::Bad => 76, Verdict::Good => 92, _ => 108 }) {
                    (if probe.running { "…" } else { sign(probe.verdict()) })
                    title { (label(probe)) }
                }
            }
        }
        p.scale { span { "commit " (stretch.first) } @if commits < f64::from(status.commits) { span { (format!("{:.0}%", 100.0 * total)) " likely in here" } } span { (stretch.last) } }
    }
}

pub fn range(status: &Status) -> Markup {
    html! {
        @for (number, each) in status.stretches.iter().enumerate() {
            @if number > 0 { h3 { "Closer" } }
            (stretch(status, each))
        }
        p.faint { "Oldest on the left. Bars show where the culprit may be. ✗ bad, ✓ good, – skipped, ? asked, … running." }
    }
}

/// A lane for each step that a worker ran at once. Pauses in which nothing ran are left out.
pub fn timeline(status: &Status) -> Markup {
    let (mut steps, mut reached, mut paused) = (Vec::new(), None, 0);
    for probe in status.probes.iter().filter(|probe| probe.number > 0) {
        // A lost step's end is when its loss was noticed, which may be days later.
        let took = if probe.reason == "its agent went away" {
            probe.duration_ms.min(status.working_ms / 20)
        } else {
            probe.duration_ms
        };
        paused += probe.started.saturating_sub(reached.unwrap_or(0));
        reached = reached.max(Some(probe.started + took));
        steps.push((probe, probe.started.saturating_sub(paused), took));
    }
    let whole = steps
        .iter()
        .map(|(_, start, took)| start + took)
        .max()
        .unwrap_or(0)
        .max(1) as f64;
    html! {
        @for worker in summary::workers(steps.iter().map(|step| step.0)) {
            @let lanes = lanes(steps.iter().filter(|step| step.0.worker == worker).copied());
            h3 { (line(worker)) }
            svg.timeline height=(22 * lanes.len()) role="img" aria-label="Its builds and tests over time" {
                @for (lane, (probe, start, took)) in lanes.iter().enumerate().flat_map(|(lane, steps)| steps.iter().map(move |step| (lane, step))) {
                    @let (kind, mark) = match probe.verdict() {
                        _ if probe.running => ("running", "…"),
                        _ if probe.reason == "cancelled" => ("cancelled", "⊘"),
                        Verdict::Unspecified if probe.work() == Work::Build => ("build", "build"),
                        verdict => (tone(verdict), sign(verdict)),
                    };
                    svg class=(kind) x=(percent(*start as f64 / whole)) y=(22 * lane) width=(percent((*took as f64 / whole).max(0.004))) height="19" {
                        title { (label(probe)) " (" (duration(*took)) ")" }
                        rect width="100%" height="100%" rx="3" {}
                        text x="50%" y="14" { (mark) }
                    }
                }
            }
        }
        p.scale { span { "0s" } span { (duration(whole as u64)) } }
        p.faint { "A box for each build and test; ⊘ was cancelled." }
    }
}

type Span<'a> = (&'a Probe, u64, u64);

fn lanes<'a>(steps: impl Iterator<Item = Span<'a>>) -> Vec<Vec<Span<'a>>> {
    let mut lanes: Vec<Vec<Span>> = Vec::new();
    for step in steps {
        match lanes
            .iter_mut()
            .find(|lane| lane.last().is_some_and(|(_, start, took)| start + took <= step.1))
        {
            Some(lane) => lane.push(step),
            None => lanes.push(vec![step]),
        }
    }
    lanes
}

/// The measured commits stand evenly in their order, since most lie close together.
pub fn numbers(status: &Status) -> Markup {
    let points: Vec<(&Probe, f64)> = status
        .probes
        .iter()
        .filter_map(|probe| Some((probe, probe.value?)))
        .collect();
    let places: Vec<u32> = points
        .iter()
        .map(|(probe, _)| probe.place)
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect();
    let (low, high) = points.iter().fold((f64::MAX, f64::MIN), |(low, high), (_, value)| {
        (low.min(*value), high.max(*value))
    });
    let at = |place: u32| (places.partition_point(|&other| other < place) as f64 + 0.5) / places.len() as f64;
    let culprit = points.iter().find(|(probe, _)| {
        status
            .culprit
            .as_ref()
            .is_some_and(|culprit| culprit.hash == probe.commit)
    });
    html! {
        p.scale { span { (high) } }
        svg.range height="170" role="img" aria-label="The number at each measured commit" {
            @for y in [6, 164] { line.axis x1="0" x2="100%" y1=(y) y2=(y) {} }
            @if let Some((probe, _)) = culprit {
                @let x = percent(at(probe.place) - 0.5 / places.len() as f64);
                line.cut x1=(x) x2=(x) y1="0" y2="170" {}
            }
            @for (probe, value) in &points {
                text class=(tone(probe.verdict())) x=(percent(at(probe.place))) y=(format!("{:.1}", 169.0 - 158.0 * (value - low) / (high - low).max(1e-12))) {
                    (sign(probe.verdict())) title { (label(probe)) }
                }
            }
        }
        p.scale { span { (low) } span { "measured commits, oldest first" @if culprit.is_some() { "; the line is just before the culprit" } } }
    }
}

//! The number at each measured commit. Most of those lie close together, so they are spaced evenly, in their order.

use maud::{Markup, html};
use polysect_client::facts;
use polysect_proto::{Probe, Status};

use super::marks::{percent, tooltip};
use crate::widgets::{sign, tone};

pub fn chart(status: &Status) -> Markup {
    let measured = status.probes.iter().filter_map(|probe| Some((probe, probe.value?)));
    let points: Vec<(&Probe, f64)> = measured.collect();

    let mut places: Vec<u32> = points.iter().map(|(probe, _)| probe.place).collect();
    places.sort_unstable();
    places.dedup();
    let columns = places.len() as f64;
    let centre = |probe: &Probe| (places.partition_point(|&place| place < probe.place) as f64 + 0.5) / columns;

    let values = || points.iter().map(|(_, value)| *value);
    let low = values().fold(f64::MAX, f64::min);
    let high = values().fold(f64::MIN, f64::max);
    let y = |value: f64| format!("{:.1}", 169.0 - 158.0 * (value - low) / (high - low).max(1e-12));

    let culprit = points
        .iter()
        .find(|(probe, _)| facts::is_culprit(status, &probe.commit));
    let cut = culprit.map(|(probe, _)| percent(centre(probe) - 0.5 / columns));
    html! {
        p.scale { span { (high) } }
        svg.range height="170" role="img" aria-label="The number at each measured commit" {
            @for edge in [6, 164] { line.axis x1="0" x2="100%" y1=(edge) y2=(edge) {} }
            @if let Some(x) = &cut { line.cut x1=(x) x2=(x) y1="0" y2="170" {} }
            @for (probe, value) in &points {
                text class=(tone(probe.verdict())) x=(percent(centre(probe))) y=(y(*value)) {
                    (sign(probe.verdict()))
                    title { (tooltip(probe)) }
                }
            }
        }
        p.scale {
            span { (low) }
            span { "measured commits, oldest first" @if cut.is_some() { "; the line is just before the culprit" } }
        }
    }
}

//! Where a mark on a chart stands, and what it says under the pointer.

use polysect_proto::{Probe, short};
use polysect_text::safe::line;

pub fn percent(share: f64) -> String {
    format!("{:.3}%", 100.0 * share)
}

pub fn tooltip(probe: &Probe) -> String {
    let state = if probe.running { "running" } else { &probe.reason };
    format!("{} {}: {}", short(&probe.commit), line(&probe.subject), line(state))
}

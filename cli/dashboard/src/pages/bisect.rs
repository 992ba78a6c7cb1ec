//! The page of one bisect.

use maud::{Markup, html};
use polysect_client::facts;
use polysect_client::invocation::command_to_repeat;
use polysect_proto::{Probe, Status};
use polysect_text::safe;

use super::frame::{Frame, section};
use crate::charts::{grid, numbers, range, timeline};
use crate::pictures::Picture;
use crate::sections::{below, causes, evidence, gallery, outcome};

pub fn title(status: &Status) -> String {
    format!("{} · bisect {}", status.spec().source().name, status.id)
}

pub fn page(status: &Status) -> String {
    let address = |Picture { step, against }| format!("/b/{}/picture/{step}/{against}", status.id);
    Frame::Live.around(&title(status), sections(status, true, address))
}

/// With `live` they have links and buttons. `address` tells where a picture is.
pub fn sections(status: &Status, live: bool, address: impl Fn(Picture) -> String) -> Markup {
    let mood = if facts::needs_a_person(status) {
        "asked"
    } else if status.culprit.is_some() {
        "answered"
    } else {
        "open"
    };
    let any = |is: fn(&Probe) -> bool| status.probes.iter().any(is);
    let has_pictures = !gallery::pictures(status).is_empty();
    let has_patches = !status.repairs.is_empty() || !status.spec().fixes.is_empty();
    let has_several = !status.culprits.is_empty();
    let has_below = !status.below.is_empty() || status.hunks.is_some();
    let has_range = !status.stretches.is_empty() && status.grid.is_none();
    let has_opinions = any(|probe| probe.source == "llm");
    let command = || html! { pre.wrap { (safe::text(&command_to_repeat(status))) } };
    html! {
        section #outcome class=(mood) { (outcome::section(status, live)) }
        (section("below", "Below the culprit", has_below, || below::path(status)))
        @if let Some(table) = &status.grid {
            (section("grid", "Commits and tests", true, || grid::chart(status, table)))
        }
        (section("culprits", "Culprits", has_several, || causes::culprits(status)))
        (section("unexplained", "Tests with no culprit", !status.unexplained.is_empty(), || causes::unexplained(status)))
        @if let Some(culprit) = status.culprit.as_ref().filter(|_| !has_several) {
            (section("diff", "The culprit's diff", !culprit.diff.is_empty(), || outcome::diff(culprit)))
        }
        (section("pictures", "Pictures", has_pictures, || gallery::section(status, live, address)))
        (section("range", "The range", has_range, || range::chart(status)))
        (section("running", "Running now", any(|probe| probe.running), || evidence::running(status)))
        (section("numbers", "The number", any(|probe| probe.value.is_some()), || numbers::chart(status)))
        (section("patches", "Patches and repairs", has_patches, || evidence::patches(status)))
        (section("opinions", "The model's verdicts", has_opinions, || evidence::opinions(status)))
        (section("timeline", "Timeline", any(facts::is_step), || timeline::chart(status)))
        (section("evidence", "Evidence", any(|probe| !probe.running), || evidence::observations(status, live)))
        (section("again", "To repeat it", true, command))
    }
}

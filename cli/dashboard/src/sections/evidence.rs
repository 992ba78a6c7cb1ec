//! The lists of what a bisect has done: running steps, patches, a model's verdicts and all observations.

use maud::{Markup, html};
use polysect_client::facts;
use polysect_client::kept::{BUILD_LOG, OUT, TEST_LOG};
use polysect_proto::{Phase, Probe, Status, short};
use polysect_text::duration;
use polysect_text::safe::{last_lines, line, text};

use crate::widgets::{badge, commit, diff};

const TAIL_LINES: usize = 8;
const MOST_OPINIONS: usize = 30;
const MOST_OBSERVATIONS: usize = 300;
const MOST_KEPT_FILES: usize = 8;

pub fn running(status: &Status) -> Markup {
    html! {
        @for step in facts::running(status) {
            @let whole_seconds = duration(step.duration_ms / 1000 * 1000);
            p {
                strong { (line(&step.worker)) } " " (step.phase().word()) " for " (whole_seconds) ": "
                (commit(&step.commit, &step.subject))
            }
            @if !text(&step.tail).trim().is_empty() {
                pre { @for each in last_lines(&step.tail, TAIL_LINES) { (each) "\n" } }
            }
        }
    }
}

pub fn patches(status: &Status) -> Markup {
    html! {
        @for fix in &status.spec().fixes {
            p {
                @if let Some(overlay) = &fix.overlay { (line(&overlay.name)) }
                ", on "
                @match &fix.range {
                    Some(range) => code { (line(&range.text)) },
                    None if fix.broken_by.is_empty() => "commits that do not build without it",
                    None => { "commits from " code { (short(&fix.broken_by)) } }
                }
            }
        }
        @for repair in &status.repairs {
            p {
                "To make " code { (repair.range) } " testable, they got " (repair.title()) ":"
            }
            (diff(&String::from_utf8_lossy(&repair.patch)))
        }
    }
}

/// Newest first.
pub fn opinions(status: &Status) -> Markup {
    let newest_first = status.probes.iter().enumerate().rev();
    let opinions = newest_first.filter(|(_, probe)| probe.source == "llm");
    html! {
        @for (index, opinion) in opinions.take(MOST_OPINIONS) {
            details id={ "opinion-" (index) } {
                summary { (badge(opinion.verdict())) " " (commit(&opinion.commit, &opinion.subject)) }
                .beside {
                    div {
                        p.faint { (line(&opinion.reason)) }
                        @for reason in opinion.reasoning.lines() { p { (line(reason)) } }
                    }
                    @if !opinion.diff.is_empty() { (diff(&opinion.diff)) }
                }
            }
        }
    }
}

/// Newest first.
pub fn observations(status: &Status, live: bool) -> Markup {
    let listed = status
        .probes
        .iter()
        .rev()
        .filter(|probe| facts::is_worth_listing(probe));
    html! {
        ul.rows {
            @for probe in listed.take(MOST_OBSERVATIONS) { li { (observation(status, probe, live)) } }
        }
    }
}

fn observation(status: &Status, probe: &Probe, live: bool) -> Markup {
    html! {
        (badge(facts::shown_verdict(probe)))
        span {
            (commit(&probe.commit, &probe.subject))
            @for name in &probe.overlays { " + " (line(name)) }
        }
        span.faint {
            (line(&probe.reason))
            @if !probe.counts && !probe.below && probe.has_verdict() { " (not counted)" }
            @if facts::is_step(probe) {
                "; " (line(&probe.worker)) ", " (duration(probe.duration_ms))
                @if live { (file_links(status, probe)) }
            }
        }
    }
}

fn file_links(status: &Status, step: &Probe) -> Markup {
    let mut names = Vec::new();
    if !status.spec().steps().build.is_empty() {
        names.push(BUILD_LOG.to_owned());
    }
    if step.phase() == Phase::Test {
        names.push(TEST_LOG.to_owned());
    }
    let kept = step.kept.iter().take(MOST_KEPT_FILES);
    names.extend(kept.map(|name| format!("{OUT}{name}")));
    html! {
        @for name in names {
            " "
            a href={ "/b/" (status.id) "/file/" (step.number) "/" (percent_encoded(&name)) } {
                (line(name.trim_start_matches(OUT)))
            }
        }
    }
}

fn percent_encoded(path: &str) -> String {
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    path.bytes().map(encode).collect()
}

//! The sections of a bisect's page. With `live` they have links and buttons; without, they suit a report.

use maud::{Markup, html};
use polysect_proto::{Commit, PICTURE, Phase, Probe, State, Status, Verdict, short};
use polysect_text::count;
use polysect_text::duration;

use crate::show::{line, result, summary, text};

const MOST_ROWS: usize = 300;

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

/// A halt, or a model's answer that nobody has confirmed.
pub fn needs_a_person(status: &Status) -> bool {
    status.state() == State::Halted
        || status.state() == State::Found && !status.verified && status.spec().steps().test.is_empty()
}

/// Each button is an action with its label. `place` makes their ids unique, so that focus survives an update.
pub fn buttons(id: &str, place: &str, commit: &str, actions: &[(&str, &str)]) -> Markup {
    html! {
        form method="post" action={ "/b/" (id) } {
            input type="hidden" name="commit" value=(commit);
            @for (action, label) in actions {
                button id={ (place) "-" (action) } class=(action) name="action" value=(action) { (label) }
            }
        }
    }
}

pub fn commit(hash: &str, subject: &str) -> Markup {
    html! { code { (short(hash)) } " " (line(subject)) }
}

pub fn diff(diff: &str) -> Markup {
    let kind = |line: &str| {
        [('+', "good"), ('-', "bad"), ('~', "ask")]
            .iter()
            .find(|(mark, _)| line.starts_with(*mark))
            .map_or("plain", |(_, kind)| *kind)
    };
    html! { pre tabindex="0" { @for each in text(diff).lines() { span class=(kind(each)) { (each) } "\n" } } }
}

fn found(status: &Status, culprit: &Commit, live: bool) -> Markup {
    let spec = status.spec();
    let parents = culprit
        .parents
        .iter()
        .take(if spec.first_parent { 1 } else { usize::MAX });
    html! {
        p.kicker { "This is " (summary::role(status)) }
        h2.big { (line(&culprit.subject)) }
        p { code #culprit { (culprit.hash) } }
        p.faint { (line(&culprit.author)) ", " (result::date(culprit.time.max(0) as u64)) }
        p.faint { "Changes " (line(&culprit.files.iter().take(12).cloned().collect::<Vec<_>>().join(", "))) @if culprit.file_count > 12 { " and " (culprit.file_count - 12) " more" } }
        p { strong { (summary::assurance(status)) "." } }
        ul.bare {
            @for (role, hash) in [("culprit", &culprit.hash)].into_iter().chain(parents.map(|parent| ("parent", parent))) {
                @let (verdict, how) = summary::evidence(status, hash);
                li { (badge(verdict)) " " (role) " " code { (short(hash)) } " " (line(&how)) }
            }
        }
        @if let Some(model) = status.model.as_ref().filter(|model| !model.explanation.is_empty()) {
            h3 { "In the model's opinion, which nothing has checked" }
            @for reason in model.explanation.lines() { p { (line(reason)) } }
            @if !model.fix.is_empty() { p { "To mend it: " (line(&model.fix)) } }
        }
        @if live && needs_a_person(status) {
            (buttons(&status.id, "model", &culprit.hash, &[("confirm", "✓ Confirm: I have tried it and its parent"), ("reject", "✗ Reject: it behaves as before")]))
        }
    }
}

/// What happened, and what is wanted.
pub fn outcome(status: &Status, live: bool) -> Markup {
    let likeliest = html! {
        ul.bare { @for each in status.candidates.iter().take(50) { li { span.faint { (format!("{:.1}% ", 100.0 * each.chance)) } (commit(&each.hash, &each.subject)) } } }
    };
    let marks = [
        ("good", "✓ Good"),
        ("bad", "✗ Bad"),
        ("skip", "– Skip"),
        ("retry", "Retry"),
        ("undo", "Undo last answer"),
    ];
    html! {
        @if let Some(culprit) = &status.culprit {
            (found(status, culprit, live))
        } @else if let Some(halt) = &status.halt {
            p.kicker { "Waiting for you: " (halt.reason) }
            h2.big { @if halt.commit.is_empty() { "The bisect has halted" } @else { (commit(&halt.commit, &halt.subject)) } }
            p { (text(&halt.message)) }
            @if live {
                @let resume = matches!(&*halt.reason, "good-end-fails" | "bad-end-passes" | "end-untestable").then_some(("resume", "Test all again"));
                @let actions: Vec<_> = if halt.commit.is_empty() { vec![("resume", "Resume"), marks[4]] } else { marks.into_iter().chain(resume).collect() };
                (buttons(&status.id, "halt", &halt.commit, &actions))
            }
            @if !halt.tail.is_empty() { pre tabindex="0" { (text(&halt.tail)) } }
            @if !halt.folder.is_empty() { p.faint { "Left for inspection on " (line(&halt.worker)) ": " code { (line(&halt.folder)) } } }
            @if halt.commit.is_empty() { (likeliest) }
        } @else if status.state() == State::Ambiguous {
            p.kicker { "Untestable commits hide the answer" }
            h2.big { "One of " (count(status.candidates.len(), "commit")) }
            (likeliest)
        } @else if status.state() == State::Running {
            p.kicker { "Running" @if status.time_left_ms > 0 { ", about " (duration(status.time_left_ms.div_ceil(1000) * 1000)) " to go" } }
            h2.big { (status.candidates_left) " of " (count(status.commits as usize, "commit")) " left" }
            @if !status.waiting.is_empty() { p { "Waiting: " (line(&status.waiting)) } }
            @if status.candidates_left <= 10 { (likeliest) }
        } @else {
            h2.big { "This bisect is " (status.state().word()) }
        }
        @for sentence in summary::findings(status).iter().chain(&summary::remarks(status)) { p { (sentence) } }
        @for note in &status.notes { p.note { (line(&note.message)) } }
    }
}

pub fn running(status: &Status) -> Markup {
    html! {
        @for probe in status.probes.iter().filter(|probe| probe.running) {
            p { strong { (line(&probe.worker)) } " " (probe.phase().word()) " for " (duration(probe.duration_ms / 1000 * 1000)) ": " (commit(&probe.commit, &probe.subject)) }
            @let tail = text(&probe.tail);
            @if !tail.trim().is_empty() { pre { @for each in tail.lines().skip(tail.lines().count().saturating_sub(8)) { (each) "\n" } } }
        }
    }
}

/// The latest picture of each commit, oldest commit first.
pub fn with_pictures(status: &Status) -> Vec<&Probe> {
    let mut probes: Vec<&Probe> = status
        .probes
        .iter()
        .rev()
        .filter(|probe| probe.kept.iter().any(|name| name == PICTURE) && !status.spec().steps().picture.is_empty())
        .collect();
    probes.sort_by_key(|probe| (probe.place, &probe.commit));
    probes.dedup_by_key(|probe| &probe.commit);
    probes
}

/// `source` gives the address of a step's picture, or of its difference from another's.
pub fn gallery(status: &Status, live: bool, source: impl Fn(u32, u32) -> String) -> Markup {
    let probes = with_pictures(status);
    let good = probes
        .iter()
        .find(|probe| status.spec().good.contains(&probe.commit))
        .map_or(0, |probe| probe.number);
    html! {
        p.faint { "Oldest first. Beside each picture is how it differs from the good end's." }
        .gallery {
            @for probe in probes {
                @let mark = status.probes.iter().rfind(|mark| mark.source == "human" && mark.counts && mark.commit == probe.commit).unwrap_or(probe);
                figure class=[status.halt.as_ref().filter(|halt| halt.commit == probe.commit).map(|_| "asked")] {
                    .pair {
                        @for (against, alt) in [(0, "The picture"), (good, "Its difference from the good end's")] {
                            a href=[live.then(|| source(probe.number, against))] { img src=(source(probe.number, against)) alt=(alt); }
                        }
                    }
                    figcaption { (badge(mark.verdict())) " " (commit(&probe.commit, &probe.subject)) br; span.faint { (line(&mark.reason)) } }
                    @if live { (buttons(&status.id, short(&probe.commit), &probe.commit, &[("good", "✓ Good"), ("bad", "✗ Bad"), ("skip", "– Skip")])) }
                }
            }
        }
    }
}

pub fn opinions(status: &Status) -> Markup {
    html! {
        @for (number, probe) in status.probes.iter().enumerate().filter(|(_, probe)| probe.source == "llm").rev().take(30) {
            details id={ "opinion-" (number) } {
                summary { (badge(probe.verdict())) " " (commit(&probe.commit, &probe.subject)) }
                .beside {
                    div { p.faint { (line(&probe.reason)) } @for reason in probe.reasoning.lines() { p { (line(reason)) } } }
                    @if !probe.diff.is_empty() { (diff(&probe.diff)) }
                }
            }
        }
    }
}

pub fn patches(status: &Status) -> Markup {
    html! {
        @for fix in &status.spec().fixes {
            p { (line(fix.overlay.as_ref().map_or("", |overlay| &overlay.name))) ", on "
                @match &fix.range { Some(range) => code { (line(&range.text)) }, None => { "commits from " code { (short(&fix.broken_by)) } } } }
        }
        @for repair in &status.repairs {
            p { "To make " code { (repair.range) } " testable, polysect applied this part of " code { (short(&repair.fix)) } ":" }
            (diff(&String::from_utf8_lossy(&repair.patch)))
        }
    }
}

fn link(name: &str) -> String {
    name.bytes()
        .map(|byte| {
            if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
                char::from(byte).to_string()
            } else {
                format!("%{byte:02X}")
            }
        })
        .collect()
}

/// Newest first.
pub fn evidence(status: &Status, live: bool) -> Markup {
    let told = |probe: &&Probe| {
        !probe.running && (probe.counts || probe.source != "llm") && !matches!(&*probe.reason, "cancelled" | "built")
    };
    html! {
        ul.rows {
            @for probe in status.probes.iter().rev().filter(told).take(MOST_ROWS) {
                li {
                    (badge(probe.verdict()))
                    span { (commit(&probe.commit, &probe.subject)) @for name in &probe.overlays { " + " (line(name)) } }
                    span.faint {
                        (line(&probe.reason)) @if !probe.counts && probe.has_verdict() { " (not counted)" }
                        @if probe.number > 0 { "; " (line(&probe.worker)) ", " (duration(probe.duration_ms)) }
                        @if live && probe.number > 0 {
                            @let logs = [(!status.spec().steps().build.is_empty(), "build.log"), (probe.phase() == Phase::Test, "test.log")];
                            @for name in logs.into_iter().filter(|log| log.0).map(|log| log.1.to_owned()).chain(probe.kept.iter().take(8).map(|name| format!("out/{name}"))) {
                                " " a href={ "/b/" (status.id) "/file/" (probe.number) "/" (link(&name)) } { (line(name.trim_start_matches("out/"))) }
                            }
                        }
                    }
                }
            }
        }
    }
}

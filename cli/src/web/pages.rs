//! Whole pages. The browser fetches its page again every second, and swaps in the sections that have changed.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use polysect_proto::{Connection, State, Status, WorkerList};

use super::{STYLE, charts, parts, pictures};
use crate::show::{line, result, summary, text};

/// A report shows so many pictures, each at most so wide.
const REPORTED: (usize, u32) = (40, 480);

#[derive(PartialEq)]
enum Kind {
    Live,
    Still,
    /// With no link to anything outside it.
    Report,
}

fn page(title: &str, kind: Kind, content: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (line(title)) }
                link rel="icon" href="data:,";
                @if kind == Kind::Report {
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                    style { (PreEscaped(STYLE)) }
                } @else {
                    link rel="stylesheet" href="/style.css";
                }
                @if kind == Kind::Live { script src="/live.js" defer {} }
            }
            body {
                header { a.home href=[(kind != Kind::Report).then_some("/")] { "polysect" } h1 { (line(title)) } span #offline role="status" {} }
                main { (content) }
            }
        }
    };
    page.into_string()
}

/// An empty one is hidden, and keeps its place for when it is needed.
fn section(id: &str, title: &str, shown: bool, content: impl FnOnce() -> Markup) -> Markup {
    html! { section id=(id) hidden[!shown] { @if shown { h2 { (title) } (content()) } } }
}

fn title(status: &Status) -> String {
    format!("{} · bisect {}", status.spec().source().name, status.id)
}

fn sections(status: &Status, live: bool, picture: impl Fn(u32, u32) -> String) -> Markup {
    let any = |is: fn(&polysect_proto::Probe) -> bool| status.probes.iter().any(is);
    let mood = if parts::needs_a_person(status) {
        "asked"
    } else if status.culprit.is_some() {
        "answered"
    } else {
        "open"
    };
    html! {
        section #outcome class=(mood) { (parts::outcome(status, live)) }
        (section("pictures", "Pictures", !parts::with_pictures(status).is_empty(), || parts::gallery(status, live, picture)))
        (section("range", "The range", !status.stretches.is_empty(), || charts::range(status)))
        (section("running", "Running now", any(|probe| probe.running), || parts::running(status)))
        (section("numbers", "The number", any(|probe| probe.value.is_some()), || charts::numbers(status)))
        (section("patches", "Patches and repairs", !status.repairs.is_empty() || !status.spec().fixes.is_empty(), || parts::patches(status)))
        (section("opinions", "The model's verdicts", any(|probe| probe.source == "llm"), || parts::opinions(status)))
        (section("timeline", "Timeline", any(|probe| probe.number > 0), || charts::timeline(status)))
        (section("evidence", "Evidence", any(|probe| !probe.running), || parts::evidence(status, live)))
        (section("again", "To repeat it", true, || html! { pre.wrap { (text(&summary::command(status))) } }))
    }
}

pub fn bisect(status: &Status) -> String {
    page(
        &title(status),
        Kind::Live,
        sections(status, true, |number, against| {
            format!("/b/{}/picture/{number}/{against}", status.id)
        }),
    )
}

pub async fn report(connection: &Connection, status: &Status, output: &str) -> String {
    let wanted = std::cell::RefCell::new(Vec::new());
    parts::gallery(status, false, |number, against| {
        wanted.borrow_mut().push((number, against));
        String::new()
    });
    let mut inlined = HashMap::new();
    for (number, against) in wanted.into_inner().into_iter().take(2 * REPORTED.0) {
        let png = pictures::png(connection, &status.id, number, against, REPORTED.1)
            .await
            .unwrap_or_default();
        inlined.insert(
            (number, against),
            format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png)),
        );
    }
    let sections = sections(status, false, |number, against| {
        inlined.get(&(number, against)).cloned().unwrap_or_default()
    });
    page(
        &title(status),
        Kind::Report,
        html! { (sections) (section("output", "The end of the failure's output", !output.is_empty(), || html! { pre { (output) } })) },
    )
}

pub fn labels(queued: usize, cards: Markup) -> String {
    page(
        "A model's labels",
        Kind::Live,
        section("queue", &format!("{queued} to review"), true, || cards),
    )
}

pub fn index(bisects: &[Status], WorkerList { workers, pools }: &WorkerList, queued: usize) -> String {
    let state = |status: &Status| match status.state() {
        _ if parts::needs_a_person(status) => ("ask", "? needs you".to_owned()),
        State::Found => ("good", "✓ found".to_owned()),
        other => ("plain", other.word()),
    };
    let list = || {
        html! {
            @if bisects.is_empty() { p { "None yet; " code { "polysect run" } " starts one." } }
            ul.rows {
                @for status in bisects.iter().take(200) {
                    @let (tone, word) = state(status);
                    li {
                        span.badge.(tone) { (word) }
                        a id={ "bisect-" (status.id) } href={ "/b/" (status.id) } { (line(&title(status))) }
                        span.faint { (line(&status.headline())) " · " (result::date(status.started / 1000)) }
                    }
                }
            }
        }
    };
    let fleet = || {
        html! {
            ul.rows {
                @for worker in workers {
                    li {
                        span.badge.(match &*worker.state { "ready" => "good", "sick" => "bad", _ => "ask" }) { (worker.state) }
                        span { strong { (line(&worker.name)) } @if !worker.agent.is_empty() { ", a rig of " (line(&worker.agent)) } " " span.faint { (line(&worker.labels.join(", "))) } }
                        span.faint { (worker.steps.len()) " of " (worker.slots) " busy" @for detail in worker.steps.iter().chain([&worker.fault]).filter(|detail| !detail.is_empty()) { " · " (line(detail)) } }
                    }
                }
            }
        }
    };
    let launchers = || {
        html! {
            ul.rows {
                @for pool in pools {
                    li {
                        @if pool.fault.is_empty() { span.badge.good { "ready" } } @else { span.badge.bad { "failing" } }
                        span { strong { (line(&pool.name)) } " " span.faint { (line(&pool.labels.join(", "))) } }
                        span.faint { (pool.running) " running and " (pool.starting) " starting, of at most " (pool.max) @if !pool.fault.is_empty() { " · " (line(&pool.fault)) } }
                    }
                }
            }
        }
    };
    let sections = html! {
        (section("bisects", "Bisects", true, list))
        (section("labels", "Labels", queued > 0, || html! { p { a href="/labels" { (queued) " to review" } } }))
        (section("workers", "Workers", !workers.is_empty(), fleet))
        (section("pools", "Pools", !pools.is_empty(), launchers))
    };
    page("All bisects", Kind::Live, sections)
}

pub fn login(fleet: bool, wrong: bool) -> String {
    let form = html! {
        section {
            @if wrong { p.note { "That token is not valid here." } }
            form method="post" action="/login" {
                label for="token" { @if fleet { "An admin's token, such as the content of admin.token" } @else { "The token in the address that `polysect ui` printed" } }
                input #token name="token" type="password" autofocus required;
                button #enter { "Open the dashboard" }
            }
        }
    };
    page("A token is needed", Kind::Still, form)
}

pub fn objection(id: &str, objections: &[String]) -> String {
    let content = html! {
        section #objection .asked {
            @for objection in objections { p { "Your mark stands, but " (line(objection.split(';').next().unwrap_or_default())) "." } }
            (parts::buttons(id, "objection", "", &[("undo", "Undo it")]))
            p { a #keep href={ "/b/" (id) } { "Keep it, and go back" } }
        }
    };
    page("Are you sure?", Kind::Still, content)
}

pub fn message(message: &str) -> String {
    page(
        "That did not work",
        Kind::Still,
        html! { section { p { (text(message)) } p { a href="/" { "All bisects" } } } },
    )
}

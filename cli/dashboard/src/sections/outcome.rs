//! The first section: the bisect's state, and what it wants of a person.

use maud::{Markup, html};
use polysect_client::{broken, causes, facts, summary};
use polysect_proto::{Commit, Halt, State, Status, short};
use polysect_text::count;
use polysect_text::safe::{line, text};

use crate::widgets::{self, Button, MARKS, badge, buttons, commit};

const MOST_FILES: usize = 12;
const MOST_CANDIDATES: usize = 50;
/// A running bisect lists its candidates once they are so few.
const FEW_CANDIDATES: u32 = 10;

const UNDO: Button = ("undo", "Undo last answer");
const CONFIRM_OR_REJECT: [Button; 2] = [
    ("confirm", "✓ Confirm: I have tried it and its parent"),
    ("reject", "✗ Reject: it behaves as before"),
];

pub fn section(status: &Status, live: bool) -> Markup {
    html! {
        @if status.state() == State::Found && !status.culprits.is_empty() {
            h2.big { "Found " (causes::overview(status)) }
            @if let Some(time_spent) = summary::time_spent(status) { p.faint { (time_spent) } }
        } @else if let Some(culprit) = &status.culprit {
            (found(status, culprit, live))
        } @else if let Some(halt) = &status.halt {
            (halted(status, halt, live))
        } @else if status.state() == State::Ambiguous {
            p.kicker { "Untestable commits hide the answer" }
            h2.big { "One of " (count(status.candidates.len(), "commit")) }
            (candidates(status))
        } @else if status.state() == State::Running {
            p.kicker { "Running" (summary::time_to_go(status)) }
            h2.big { (summary::commits_left(status)) }
            (lead(status))
            @if !status.waiting.is_empty() { p { "Waiting: " (line(&status.waiting)) } }
            @if status.candidates_left <= FEW_CANDIDATES && !facts::is_suite(status) { (candidates(status)) }
        } @else {
            h2.big { "This bisect is " (status.state().word()) }
        }
        (broken_stretches(status))
        @for sentence in summary::findings(status) { p { (sentence) } }
        @for sentence in summary::remarks(status) { p { (sentence) } }
        @for note in &status.notes { p.note { (line(&note.message)) } }
    }
}

fn found(status: &Status, culprit: &Commit, live: bool) -> Markup {
    let files = culprit.files[..culprit.files.len().min(MOST_FILES)].join(", ");
    let more_files = (culprit.file_count as usize).saturating_sub(MOST_FILES);
    let explaining_model = status.model.as_ref().filter(|model| !model.explanation.is_empty());
    html! {
        p.kicker { "This is " (summary::role(status)) }
        h2.big { (line(&culprit.subject)) }
        @if status.spec().versions.is_empty() {
            p { code #culprit { (culprit.hash) } }
            p.faint { (line(&culprit.author)) ", " (summary::commit_date(culprit)) }
            p.faint { "Changes " (line(&files)) @if more_files > 0 { " and " (more_files) " more" } }
        }
        p { strong { (summary::assurance(status)) "." } }
        ul.bare {
            (proof(status, "culprit", &culprit.hash))
            @for parent in facts::searched_parents(status, culprit) { (proof(status, "parent", parent)) }
        }
        @if !status.signature.is_empty() {
            p { "The bad end fails with:" }
            pre #signature tabindex="0" { (text(&status.signature.join("\n"))) }
        }
        @if let Some(model) = explaining_model {
            h3 { "In the model's opinion, which nothing has checked" }
            @for reason in model.explanation.lines() { p { (line(reason)) } }
            @if !model.fix.is_empty() { p { "To mend it: " (line(&model.fix)) } }
        }
        @if let Some(time_spent) = summary::time_spent(status) { p.faint { (time_spent) } }
        @if live && facts::needs_a_person(status) {
            (buttons(&status.id, "model", &culprit.hash, &CONFIRM_OR_REJECT))
        }
    }
}

fn broken_stretches(status: &Status) -> Markup {
    let stretches = broken::stretches(status);
    html! {
        @for stretch in &stretches {
            p { (stretch.title()) ":" }
            pre.wrap { (line(stretch.error())) }
        }
        @if !stretches.is_empty() && status.state() != State::Running { p { (broken::REMEDY) } }
    }
}

pub fn diff(culprit: &Commit) -> Markup {
    html! {
        (widgets::diff(&culprit.diff))
        @if let Some(rest) = summary::rest_of_diff(culprit) { p.faint { (rest) } }
    }
}

fn lead(status: &Status) -> Markup {
    html! { @if let Some(lead) = summary::lead(status) { p #lead { strong { (lead) "." } } } }
}

fn proof(status: &Status, role: &str, hash: &str) -> Markup {
    let (verdict, grounds) = summary::evidence(status, hash);
    html! { li { (badge(verdict)) " " (role) " " code { (short(hash)) } " " (line(&grounds)) } }
}

fn halted(status: &Status, halt: &Halt, live: bool) -> Markup {
    html! {
        p.kicker { "Waiting for you: " (halt.reason) }
        h2.big {
            @if halt.commit.is_empty() { "The bisect has halted" } @else { (commit(&halt.commit, &halt.subject)) }
        }
        p { (text(&halt.message)) }
        (lead(status))
        @if live { (buttons(&status.id, "halt", &halt.commit, &ways_on(halt))) }
        @if !halt.tail.is_empty() { pre tabindex="0" { (text(&halt.tail)) } }
        @if !halt.folder.is_empty() {
            p.faint { "Left for inspection on " (line(&halt.worker)) ": " code { (line(&halt.folder)) } }
        }
        @if halt.commit.is_empty() && !facts::is_suite(status) { (candidates(status)) }
    }
}

fn ways_on(halt: &Halt) -> Vec<Button> {
    if halt.commit.is_empty() {
        return vec![("resume", "Resume"), UNDO];
    }
    let mut buttons = MARKS.to_vec();
    buttons.extend([("retry", "Retry"), UNDO]);
    if matches!(&*halt.reason, "good-end-fails" | "bad-end-passes" | "end-untestable") {
        buttons.push(("resume", "Test all again"));
    }
    buttons
}

fn candidates(status: &Status) -> Markup {
    html! {
        ul.bare {
            @for each in status.candidates.iter().take(MOST_CANDIDATES) {
                li { span.faint { (format!("{:.1}% ", 100.0 * each.chance)) } (commit(&each.hash, &each.subject)) }
            }
        }
    }
}

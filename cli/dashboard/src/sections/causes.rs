//! Several culprits, each with its tests, and the tests that have none.

use maud::{Markup, html};
use polysect_client::{causes, summary};
use polysect_proto::{Cause, Status, short};
use polysect_text::safe::line;

/// So many tests of a list are in sight, and at most so many more once it is opened.
const TESTS_IN_SIGHT: usize = 5;
const MOST_FOLDED: usize = 500;

pub fn culprits(status: &Status) -> Markup {
    html! { @for cause in &status.culprits { (culprit(status, cause)) } }
}

fn culprit(status: &Status, cause: &Cause) -> Markup {
    let (spec, commit) = (status.spec(), cause.commit());
    let id = format!("culprit-{}", commit.hash);
    html! {
        article.cause id=(id) {
            h3 { code { (line(&spec.with_versions(short(&commit.hash)))) } " " (causes::deed(status, cause)) }
            @if spec.versions.is_empty() {
                p { strong { (line(&commit.subject)) } }
                p.faint { (line(&commit.author)) ", " (summary::commit_date(commit)) }
            }
            (list(&id, cause.tests.iter().map(|test| html! { code { (line(test)) } })))
            @if !cause.message.is_empty() { p { "It fails with: " code { (line(&cause.message)) } } }
            p { (causes::evidence(status, cause).join(" ")) }
        }
    }
}

pub fn unexplained(status: &Status) -> Markup {
    let item = |(test, message)| {
        html! { code { (line(test)) } " " span.faint { (line(&status.spec().with_versions(message))) } }
    };
    html! {
        @for (heading, groups) in causes::unexplained(status) {
            h3 { (heading) }
            (list(&groups[0].reason, causes::tests_of(groups).map(item)))
        }
    }
}

/// `id` keeps the list open through an update of the page.
fn list(id: &str, mut items: impl Iterator<Item = Markup>) -> Markup {
    let in_sight: Vec<Markup> = items.by_ref().take(TESTS_IN_SIGHT).collect();
    let folded: Vec<Markup> = items.by_ref().take(MOST_FOLDED).collect();
    let left_out = items.count();
    html! {
        ul.bare { @for item in in_sight { li { (item) } } }
        @if !folded.is_empty() {
            details id={ "more-" (id) } {
                summary { "and " (folded.len() + left_out) " more" }
                ul.bare {
                    @for item in folded { li { (item) } }
                    @if left_out > 0 { li.faint { "and " (left_out) " more; --json lists them all" } }
                }
            }
        }
    }
}

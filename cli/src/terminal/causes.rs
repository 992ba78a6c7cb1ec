//! Several culprits, each with its tests, and the tests that have none.

use console::{style, truncate_str};
use polysect_client::{causes, summary};
use polysect_proto::{Cause, Status};
use polysect_text::safe::line;

const MOST_TESTS: usize = 5;
const WIDEST: usize = 300;

pub fn describe(page: &mut String, status: &Status) {
    for cause in &status.culprits {
        culprit(page, status, cause);
    }
    for (heading, groups) in causes::unexplained(status) {
        put!(page, "\n{}", style(format!("{heading}:")).bold());
        list(
            page,
            causes::tests_of(groups).map(|(test, message)| format!("{test}: {message}")),
        );
    }
}

fn culprit(page: &mut String, status: &Status, cause: &Cause) {
    let commit = cause.commit();
    let title = format!("{} {}", commit.hash, causes::deed(status, cause));
    put!(page, "\n{}", style(title).bold());
    if status.spec().versions.is_empty() {
        put!(page, "  {}", line(&commit.subject));
        put!(page, "  {}, {}", line(&commit.author), summary::commit_date(commit));
    }
    list(page, cause.tests.iter().cloned());
    if !cause.message.is_empty() {
        put!(page, "  It fails with: {}", line(&cause.message));
    }
    put!(page, "  {}", causes::evidence(status, cause).join(" "));
}

fn list(page: &mut String, mut items: impl Iterator<Item = String>) {
    for item in items.by_ref().take(MOST_TESTS) {
        put!(page, "    {}", truncate_str(&line(&item), WIDEST, "…"));
    }
    match items.count() {
        0 => {}
        more => put!(page, "    and {more} more; --json lists them all"),
    }
}

//! The result of a bisect that found its culprit: the commit, the evidence, and what to do next.

use console::{style, truncate_str};
use polysect_client::answers::Boundary;
use polysect_client::{facts, summary};
use polysect_proto::{Commit, Status, short};
use polysect_text::safe::line;

use super::print::{MOST_LISTED, verdict};
use super::{below, patch_file};
use crate::session::Session;

pub fn describe(page: &mut String, session: &Session, status: &Status, culprit: &Commit) {
    commit(page, status, culprit);
    evidence(page, status, culprit);
    if facts::rests_on_the_model(status) {
        how_to_confirm(page, session, status, culprit);
    }
    below::describe(page, session, status);
    explanation(page, status);
    for finding in summary::findings(status) {
        put!(page, "\n{finding}");
    }
    if let Some(time_spent) = summary::time_spent(status) {
        put!(page, "\n{time_spent}");
    }
    how_to_find_second_cause(page, session, status, culprit);
    how_to_enter_submodules(page, session, status, culprit);
    if !status.spec().find_fix && status.spec().versions.is_empty() {
        put!(
            page,
            "\nFixes: {} (\"{}\")",
            &culprit.hash[..12],
            line(&culprit.subject)
        );
    }
}

fn commit(page: &mut String, status: &Status, culprit: &Commit) {
    let title = format!("{} is {}", culprit.hash, summary::role(status));
    if !status.spec().versions.is_empty() {
        return put!(page, "{}", style(title).bold());
    }
    put!(page, "{}\n", style(title).bold());
    put!(page, "  {}", line(&culprit.subject));
    put!(page, "  {}, {}", line(&culprit.author), summary::commit_date(culprit));
    for (index, file) in culprit.files.iter().take(MOST_LISTED).enumerate() {
        let lines = culprit
            .line_counts
            .get(index)
            .filter(|lines| lines.added + lines.removed > 0);
        let lines = lines.map(|lines| format!("  +{} -{}", lines.added, lines.removed));
        put!(page, "    {}{}", line(file), lines.unwrap_or_default());
    }
    let more_files = (culprit.file_count as usize).saturating_sub(MOST_LISTED);
    if more_files > 0 {
        put!(page, "    and {more_files} more");
    }
}

fn evidence(page: &mut String, status: &Status, culprit: &Commit) {
    put!(page, "\n{}:", summary::assurance(status));
    let mut row = |role: &str, hash: &str| {
        let (seen, grounds) = summary::evidence(status, hash);
        put!(
            page,
            "  {role:7}  {}  {} {}",
            short(hash),
            verdict(seen),
            line(&grounds)
        );
    };
    row("culprit", &culprit.hash);
    for parent in facts::searched_parents(status, culprit).take(MOST_LISTED) {
        row("parent", parent);
    }
    if !status.signature.is_empty() {
        put!(page, "\nThe bad end fails with:");
    }
    for printed in &status.signature {
        put!(page, "  {}", truncate_str(&line(printed), 300, "…"));
    }
}

fn how_to_confirm(page: &mut String, session: &Session, status: &Status, culprit: &Commit) {
    let boundary = Boundary::new(status.spec().find_fix);
    let mark = |word: String, hash: &str| session.command(&format!("mark {word} {}", short(hash)), &status.id);
    put!(
        page,
        "\nPlease try these commits, and confirm it or mark what you see instead:"
    );
    put!(page, "  {}", mark(boundary.culprit.word(), &culprit.hash));
    for parent in &culprit.parents {
        put!(page, "  {}", mark(boundary.parent.word(), parent));
    }
}

fn explanation(page: &mut String, status: &Status) {
    let Some(model) = status.model.as_ref().filter(|model| !model.explanation.is_empty()) else {
        return;
    };
    put!(page, "\nIn the model's opinion, which nothing has checked:");
    for reason in model.explanation.lines() {
        put!(page, "  {}", line(reason));
    }
    if !model.fix.is_empty() && !status.spec().find_fix {
        put!(page, "  To mend it: {}", line(&model.fix));
    }
}

/// A revert has a patch only if it did not change the result.
fn how_to_find_second_cause(page: &mut String, session: &Session, status: &Status, culprit: &Commit) {
    let Some(revert) = status.revert.as_ref().filter(|revert| !revert.patch.is_empty()) else {
        return;
    };
    let (newer, _) = status.spec().ends();
    let parent = culprit.parents.first().map_or("", |parent| short(parent));
    let range = format!("{parent}..{}", short(newer));
    let patch_flag = patch_file::save(session, &status.id, "revert", &range, &revert.patch);
    let older_end = if status.spec().find_fix { "--bad" } else { "--good" };
    let resume = format!("resume {older_end} {} {patch_flag}", short(&culprit.hash));
    put!(page, "To find it:\n  {}", session.command(&resume, &status.id));
}

fn how_to_enter_submodules(page: &mut String, session: &Session, status: &Status, culprit: &Commit) {
    if let Some(bump) = culprit.bumps.first().filter(|_| !status.spec().descend) {
        put!(page, "\nIt moves the submodule {}. To search inside:", line(&bump.path));
        put!(page, "  {}", session.command("resume --no-descend=no", &status.id));
    }
}

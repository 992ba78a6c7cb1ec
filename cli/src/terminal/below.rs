//! The way down from the culprit: the commits inside its dependencies, and the hunks.

use console::style;
use polysect_client::{below, summary};
use polysect_proto::{Hunks, Status};
use polysect_text::safe::{line, text};

use super::patch_file;
use super::print::MOST_LISTED;
use crate::session::Session;

const MOST_DIFF_LINES: usize = 60;

pub fn describe(page: &mut String, session: &Session, status: &Status) {
    for level in &status.below {
        put!(page, "\n{}:", below::movement(level));
        if let Some(culprit) = &level.culprit {
            let title = format!("{} is the culprit in {}", culprit.hash, line(&level.path));
            put!(page, "  {}", style(title).bold());
            put!(page, "    {}", line(&culprit.subject));
            put!(page, "    {}, {}", line(&culprit.author), summary::commit_date(culprit));
        }
        put!(page, "  {}", below::finding(level));
    }
    if let Some(hunks) = &status.hunks {
        put!(page, "\n{}", style(below::reduction(hunks)).bold());
        patch(page, session, status, hunks);
    }
}

fn patch(page: &mut String, session: &Session, status: &Status, hunks: &Hunks) {
    let diff = text(&String::from_utf8_lossy(&hunks.diff));
    if (1..=MOST_DIFF_LINES).contains(&diff.lines().count()) {
        diff.lines().for_each(|each| put!(page, "  {each}"));
    } else {
        (hunks.files.iter().take(MOST_LISTED)).for_each(|file| put!(page, "  {}", line(file)));
    }
    if !hunks.diff.is_empty() {
        let path = patch_file::write(session, &status.id, "hunks", &hunks.diff);
        put!(page, "The patch is in {}", path.display());
    }
}

//! A halt: what happened, and the commands that go on from it.

use console::{style, truncate_str};
use polysect_proto::{Halt, Status, short};
use polysect_text::safe::{line, text};

use super::print::commit;
use crate::session::Session;

/// The halts that a person can end by judging the commit.
const ENDED_BY_A_MARK: [&str; 6] = [
    "exit-code",
    "picture-unknown",
    "patch-fails",
    "commit-kills-rigs",
    "end-untestable",
    "undecided",
];

/// What happened, and where.
pub fn describe(halt: &Halt) -> String {
    let mut page = String::new();
    let title = style(format!("Halted ({}):", halt.reason)).yellow().bold();
    put!(page, "{title} {}", text(&halt.message));
    if !halt.commit.is_empty() {
        put!(page, "  commit    {}", commit(&halt.commit, &halt.subject));
    }
    if !halt.folder.is_empty() {
        let folder = line(&halt.folder);
        match halt.worker.as_str() {
            "local" => put!(page, "  checkout  {folder}"),
            worker => put!(page, "  checkout  {}:{folder}", line(worker)),
        }
    }
    for (index, printed) in text(&halt.tail).lines().enumerate() {
        let label = if index == 0 { "output" } else { "" };
        put!(page, "  {label:8}  {}", style(truncate_str(printed, 300, "…")).dim());
    }
    page.trim_end().to_owned()
}

pub(super) fn ways_on(page: &mut String, session: &Session, status: &Status, halt: &Halt) {
    put!(page, "\nTo go on:");
    if ENDED_BY_A_MARK.contains(&&*halt.reason) && !halt.commit.is_empty() {
        let is_bad_end = halt.commit == status.spec().bad;
        let (likelier, other) = if is_bad_end { ("bad", "good") } else { ("good", "bad") };
        let mark = session.command(&format!("mark {likelier} {}", short(&halt.commit)), &status.id);
        put!(page, "  {mark}  # or {other}, or skip; then:");
    }
    put!(
        page,
        "  {}  # takes any flag of `run`",
        session.command("resume", &status.id)
    );
}

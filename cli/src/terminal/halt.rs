//! A halt: what happened, and the commands that go on from it.

use console::{style, truncate_str};
use polysect_client::facts;
use polysect_proto::{Halt, Status, short};
use polysect_text::safe::{line, text};

use super::print::commit;
use crate::session::Session;
use crate::spec::in_place::EDITS;

/// The halts that a person can end by judging the commit.
const ENDED_BY_A_MARK: [&str; 7] = [
    "exit-code",
    "picture-unknown",
    "patch-fails",
    "commit-kills-rigs",
    "commit-kills-agents",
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

/// A likely cause that lies in how the bisect was started.
fn hint(status: &Status, halt: &Halt) -> Option<&'static str> {
    let spec = status.spec();
    match &*halt.reason {
        "patch-fails" if halt.message.contains(EDITS) => {
            Some("Stash that change, or name its file with --carry to use your version at every commit.")
        }
        "good-end-fails" | "bad-end-passes" if !spec.steps().in_place.is_empty() => {
            Some("A stale build in your tree may be the cause. To rule that out, resume with `--in-place=no`.")
        }
        "bad-end-passes" if !spec.versions.is_empty() => Some("The list of versions must start with the oldest."),
        "end-untestable" if facts::is_prebuilt_only(status) => {
            Some("If its ready-made build is gone, take it off the list.")
        }
        _ => None,
    }
}

pub(super) fn ways_on(page: &mut String, session: &Session, status: &Status, halt: &Halt) {
    if let Some(hint) = hint(status, halt) {
        put!(page, "\n{hint}");
    }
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

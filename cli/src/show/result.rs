//! A bisect's result, for people and for programs.

use std::fmt::Write as _;
use std::time::{Duration, SystemTime};

use console::style;
use polysect_proto::{Commit, Probe, State, Status, Verdict, short};
use polysect_store::files;
use polysect_text::duration;

use super::{line, summary, text, verdict};
use crate::session::Session;
use crate::settings::Request;

/// The most lines of one list.
const LISTED: usize = 15;

macro_rules! put {
    ($page:expr, $($text:tt)*) => { writeln!($page, $($text)*).expect("a string takes any text") };
}

pub fn date(seconds: u64) -> String {
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.min(253_402_300_799));
    humantime::format_rfc3339_seconds(time).to_string()[..16].replace('T', " ") + " UTC"
}

/// Writes a patch where the user can find it again, and returns the flag that applies it.
fn patch_flag(session: &Session, status: &Status, name: &str, range: &str, patch: &[u8]) -> String {
    let folder = session.state.bisect(&status.id);
    let path = folder.join(format!("{name}.patch"));
    if let Err(error) = files::private_dir(&folder).and_then(|()| files::replace(&path, patch)) {
        say!("warning: {} could not be written: {error}", path.display());
    }
    format!("--patch {}", shell_words::quote(&format!("{range}={}", path.display())))
}

/// With `--json`, the object goes to stdout and the words to stderr.
pub fn print(session: &Session, status: &Status) {
    if session.place.json {
        console::set_colors_enabled(console::colors_enabled_stderr());
    }
    let repairs: Vec<String> = (1..)
        .zip(&status.repairs)
        .map(|(number, repair)| {
            patch_flag(
                session,
                status,
                &format!("repair-{number}"),
                &repair.range,
                &repair.patch,
            )
        })
        .collect();
    let page = page(session, status, &repairs);
    if !session.place.json {
        return out!("\n{}", page.trim_end());
    }
    say!("\n{}", page.trim_end());
    let mut object = status.to_json();
    repairs
        .into_iter()
        .enumerate()
        .for_each(|(place, flag)| object["repairs"][place]["flag"] = flag.into());
    out!("{object:#}");
}

/// What happened, and where.
pub fn halt(status: &Status) -> String {
    let (halt, mut page) = (status.halt.clone().unwrap_or_default(), String::new());
    put!(
        page,
        "{} {}",
        style(format!("Halted ({}):", halt.reason)).yellow().bold(),
        text(&halt.message)
    );
    if !halt.commit.is_empty() {
        put!(page, "  commit    {} {}", short(&halt.commit), line(&halt.subject));
    }
    if !halt.folder.is_empty() {
        put!(
            page,
            "  checkout  {}{}",
            if halt.worker == "local" {
                String::new()
            } else {
                format!("{}:", line(&halt.worker))
            },
            line(&halt.folder)
        );
    }
    for (number, said) in text(&halt.tail).lines().enumerate() {
        put!(
            page,
            "  {:8}  {}",
            if number == 0 { "output" } else { "" },
            style(console::truncate_str(said, 300, "…")).dim()
        );
    }
    page.trim_end().to_owned()
}

fn candidates(page: &mut String, status: &Status, chances: bool) {
    for candidate in status.candidates.iter().take(LISTED) {
        put!(
            page,
            "  {}{} {}",
            if chances {
                format!("{:5.1}%  ", 100.0 * candidate.chance)
            } else {
                String::new()
            },
            short(&candidate.hash),
            line(&candidate.subject)
        );
    }
    if status.candidates.len() > LISTED {
        put!(
            page,
            "  and {} more; --json lists them all",
            status.candidates.len() - LISTED
        );
    }
}

fn evidence(status: &Status, hash: &str) -> String {
    let (seen, how) = summary::evidence(status, hash);
    format!("{} {}", verdict(seen), line(&how))
}

fn found(page: &mut String, session: &Session, status: &Status, culprit: &Commit) {
    let spec = status.spec();
    put!(
        page,
        "{}\n",
        style(format!("{} is {}", culprit.hash, summary::role(status))).bold()
    );
    put!(
        page,
        "  {}\n  {}, {}",
        line(&culprit.subject),
        line(&culprit.author),
        date(culprit.time.max(0) as u64)
    );
    culprit
        .files
        .iter()
        .take(LISTED)
        .for_each(|file| put!(page, "    {}", line(file)));
    if culprit.file_count as usize > LISTED {
        put!(page, "    and {} more", culprit.file_count as usize - LISTED);
    }
    put!(page, "\n{}:", summary::assurance(status));
    put!(
        page,
        "  culprit  {}  {}",
        short(&culprit.hash),
        evidence(status, &culprit.hash)
    );
    for parent in culprit.parents.iter().take(if spec.first_parent { 1 } else { LISTED }) {
        put!(page, "  parent   {}  {}", short(parent), evidence(status, parent));
    }
    if spec.steps().test.is_empty() && !status.verified {
        let [new, old] = if spec.find_fix {
            ["good", "bad"]
        } else {
            ["bad", "good"]
        };
        put!(
            page,
            "\nPlease try these commits, and confirm it or mark what you see instead:"
        );
        for (mark, hash) in [(new, &culprit.hash)]
            .into_iter()
            .chain(culprit.parents.iter().map(|parent| (old, parent)))
        {
            put!(
                page,
                "  {}",
                session.command(&format!("mark {mark} {}", short(hash)), &status.id)
            );
        }
    }
    if let Some(model) = status.model.as_ref().filter(|model| !model.explanation.is_empty()) {
        put!(page, "\nIn the model's opinion, which nothing has checked:");
        model
            .explanation
            .lines()
            .for_each(|reason| put!(page, "  {}", line(reason)));
        if !model.fix.is_empty() && !spec.find_fix {
            put!(page, "  To mend it: {}", line(&model.fix));
        }
    }
    summary::findings(status)
        .iter()
        .for_each(|finding| put!(page, "\n{finding}"));
    if let Some(revert) = &status.revert {
        let newer = short(spec.ends().0);
        if !revert.patch.is_empty() {
            let range = format!(
                "{}..{newer}",
                culprit.parents.first().map_or("", |parent| short(parent))
            );
            let flag = patch_flag(session, status, "revert", &range, &revert.patch);
            let older = if spec.find_fix { "--bad" } else { "--good" };
            put!(
                page,
                "To find it:\n  {}",
                session.command(&format!("resume {older} {} {flag}", short(&culprit.hash)), &status.id)
            );
        }
    }
    for bump in &culprit.bumps {
        let repo = std::path::Path::new(&Request::read(&spec.request).repo).join(&bump.path);
        let (good, bad, find) = if spec.find_fix {
            (&bump.to, &bump.from, " --find fix")
        } else {
            (&bump.from, &bump.to, "")
        };
        put!(
            page,
            "\nIt moves the submodule {} over {}..{}. To look inside, with a test that runs there:",
            line(&bump.path),
            short(&bump.from),
            short(&bump.to)
        );
        put!(
            page,
            "  polysect run --repo {}{find} --good {good} --bad {bad} --test {}",
            line(&shell_words::quote(&repo.to_string_lossy())),
            line(&shell_words::quote(&spec.steps().test))
        );
    }
    if !spec.find_fix {
        put!(
            page,
            "\nFixes: {} (\"{}\")",
            &culprit.hash[..12],
            line(&culprit.subject)
        );
    }
}

fn page(session: &Session, status: &Status, repairs: &[String]) -> String {
    let (mut page, id) = (String::new(), &status.id);
    match (status.state(), &status.culprit, &status.halt) {
        (_, Some(culprit), _) => found(&mut page, session, status, culprit),
        (State::Ambiguous, ..) => {
            put!(
                page,
                "{}",
                style(format!(
                    "Untestable commits hide the answer. It is one of these {}:",
                    status.candidates.len()
                ))
                .bold()
            );
            candidates(&mut page, status, false);
            let failed = |probe: &&Probe| {
                probe.number > 0
                    && probe.verdict() == Verdict::Skip
                    && status.candidates.iter().any(|candidate| candidate.hash == probe.commit)
            };
            match status.probes.iter().find(failed) {
                Some(probe) => {
                    put!(page, "\nTo see why, and to go on with a fix for their build:");
                    put!(
                        page,
                        "  {}",
                        session.command(&format!("output {}", short(&probe.commit)), id)
                    );
                    put!(page, "  {}", session.command("resume --patch RANGE=FILE", id));
                }
                None => put!(
                    page,
                    "\nThey were skipped unbuilt. To have one tested:\n  {}",
                    session.command("retry REV", id) + "  # and leave it out of --skip"
                ),
            }
        }
        (_, _, Some(stop)) => {
            put!(page, "{}", halt(status));
            for probe in status
                .probes
                .iter()
                .filter(|probe| probe.running && probe.work() == polysect_proto::Work::Build)
            {
                put!(
                    page,
                    "  building ahead: {} {}",
                    short(&probe.commit),
                    line(&probe.subject)
                );
            }
            if matches!(&*stop.reason, "budget-spent" | "undecided") {
                put!(page, "\nThe likeliest commits:");
                candidates(&mut page, status, true);
            }
            put!(page, "\nTo go on:");
            let [likelier, other] = if stop.commit == status.spec().bad {
                ["bad", "good"]
            } else {
                ["good", "bad"]
            };
            if matches!(
                &*stop.reason,
                "exit-code" | "picture-unknown" | "patch-fails" | "commit-kills-rigs" | "end-untestable" | "undecided"
            ) && !stop.commit.is_empty()
            {
                put!(
                    page,
                    "  {}  # or {other}, or skip; then:",
                    session.command(&format!("mark {likelier} {}", short(&stop.commit)), id)
                );
            }
            put!(page, "  {}  # takes any flag of `run`", session.command("resume", id));
        }
        (State::Running, ..) => {
            put!(page, "Bisect {id} is {}", line(&status.headline()));
            for probe in status.probes.iter().filter(|probe| probe.running) {
                put!(
                    page,
                    "  {} {} for {}: {} {}",
                    line(&probe.worker),
                    probe.phase().word(),
                    duration(probe.duration_ms),
                    short(&probe.commit),
                    line(&probe.subject)
                );
            }
            if status.candidates_left as usize <= LISTED {
                put!(page, "\nThe likeliest commits:");
                candidates(&mut page, status, true);
            }
        }
        _ => put!(page, "Bisect {id} is {}.", status.state().word()),
    }
    summary::remarks(status)
        .iter()
        .for_each(|remark| put!(page, "\n{remark}"));
    for (repair, flag) in status.repairs.iter().zip(repairs) {
        put!(
            page,
            "\nTo make commits testable, they got a part of {} ({}). To do the same yourself:\n  {}",
            short(&repair.fix),
            line(&repair.files.join(", ")),
            line(flag)
        );
    }
    for (number, note) in status.notes.iter().enumerate() {
        put!(
            page,
            "{}Note: {}",
            if number == 0 { "\n" } else { "" },
            line(&note.message)
        );
    }
    page
}

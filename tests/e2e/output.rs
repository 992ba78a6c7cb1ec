//! Snapshots of what polysect prints: help, plans, results, halts, notes, JSON and reports.
//!
//! Every bisect here has one slot, and a history so short that the time a step takes cannot change the next probe.

use std::fmt::Display;

use nix::sys::signal::Signal;
use regex::Regex;

use crate::support::fleet::{BUILD_ARTIFACT, Fleet};
use crate::support::history::{BUG, BUILD, JUDGE, Plan};
use crate::support::http::Server;
use crate::support::lab::{BINARY, Lab};
use crate::support::model::{completion, model_flags, prompt, rightly, verdict};
use crate::support::shell::{quoted, sh, wait_until};
use crate::support::sshd::{CUT_LINK, Sshd};
use crate::support::transcript::{Transcript, compare};

const TEST: &str = "--test 'if grep broken state; then exit 1; fi'";

/// Records the help of a command, and then that of each command under it.
fn record_help(lab: &Lab, page: &mut String, command: &str) {
    // The help shows the values of polysect's variables, so none may be set.
    let help = sh(&lab.root, &format!("{}{command} --help", quoted(BINARY)));
    *page += &format!("$ polysect{command} --help\n{help}\n");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let entries = listed.take_while(|line| !line.is_empty());
    let names = entries.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for name in names.filter(|name| !["", "help"].contains(name)) {
        record_help(lab, page, &format!("{command} {name}"));
    }
}

#[test]
fn help_of_every_command() {
    let mut page = String::new();
    record_help(&Lab::new(), &mut page, "");
    compare("help", &page);
}

#[test]
fn plans() {
    let (lab, history) = Lab::planted(100, 41);
    let fleet = Fleet::start(&lab);
    let model = Server::start(0, |_, request| rightly(request));
    lab.write("repo/repro.sh", "#!/bin/sh\nexit 255\n");
    let pick = format!("--pick {}:{}", history[10], history[20]);
    let flags = [
        "--good good -- ./repro.sh".to_owned(),
        "--good good -j 4 --deterministic --test 'exit 255'".to_owned(),
        "--good auto --test 'exit 255'".to_owned(),
        "--find fix --bad good --good main --test 'exit 255'".to_owned(),
        format!("--good good {pick} --test 'exit 255'"),
        format!("--good good {}", model_flags(&model)),
        format!("--good good {} --detach --test 'exit 255'", fleet.client),
    ];
    let mut transcript = Transcript::new(&lab);
    for flags in flags {
        let words = format!("run {flags}");
        let ended = lab.call(&words);
        let from_plan = ended
            .stderr
            .split_inclusive('\n')
            .skip_while(|line| !line.starts_with("Bisect"));
        // The plan's lines start with a capital, and the progress after it does not.
        let plan: String = from_plan
            .take_while(|line| line.starts_with(char::is_uppercase))
            .collect();
        transcript.record(&words, &plan, ended.code);
    }
    transcript.matches("plans");
}

#[test]
fn progress_in_a_log() {
    let (lab, _) = Lab::planted(8, 3);
    let words = format!("run --good good --deterministic {TEST}");
    let ended = lab.call(&words);
    // Results that arrive together share one count of the commits left, so only the last count is always there.
    let earlier_count = Regex::new(r", \d+ left\n(.)").unwrap();
    let mut transcript = Transcript::new(&lab);
    transcript.record(&words, &earlier_count.replace_all(&ended.stderr, "\n$1"), ended.code);
    transcript.matches("progress");
}

/// Snapshots a bisect's result in each of its forms: as text, as JSON and as a Markdown report.
fn result(name: &str, lab: &Lab, flags: &str) {
    let mut transcript = Transcript::new(lab);
    transcript.call(&format!("run {flags}"));
    transcript.call("status --json");
    transcript.call("report");
    transcript.call("log");
    transcript.matches(name);
}

#[test]
fn result_found() {
    let (lab, _) = Lab::planted(4, 3);
    result("found", &lab, &format!("--good good {TEST}"));
}

#[test]
fn result_found_and_reverted() {
    let (lab, _) = Lab::planted(4, 3);
    let flags = format!("--good good --deterministic --verify-revert {TEST}");
    result("found-reverted", &lab, &flags);
}

#[test]
fn result_found_fix() {
    let (lab, _) = Lab::planted(4, 3);
    let flags = "--find fix --bad good --good main --deterministic --test 'grep -q broken state'";
    result("found-fix", &lab, flags);
}

#[test]
fn result_found_by_a_model() {
    let (lab, _) = Lab::planted(4, 3);
    let model = Server::start(0, |_, request| rightly(request));
    result("found-by-model", &lab, &format!("--good good {}", model_flags(&model)));
}

#[test]
fn result_with_a_metric() {
    let (lab, _) = Lab::planted(4, 3);
    // The noise depends only on how many runs there have been.
    let test = lab.test(&format!(
        "base=800; {JUDGE} && base=1000; echo took $((base + $(wc -l <$LAB/runs) % 5))"
    ));
    result("metric", &lab, &format!("--good good --metric 'took ([0-9]+)' {test}"));
}

/// A history whose commits 1 to 3 cannot be tested, and the flags that bisect it.
fn untestable_stretch() -> (Lab, String) {
    let (lab, history) = Lab::of(Plan::unbuildable(1, 4, 2));
    let test = quoted(&format!("{BUILD} || exit 125; {JUDGE}"));
    let flags = format!("--good good --bad {} --deterministic --test {test}", history[4]);
    (lab, flags)
}

#[test]
fn result_ambiguous() {
    let (lab, flags) = untestable_stretch();
    result("ambiguous", &lab, &format!("--no-repair {flags}"));
}

#[test]
fn result_ambiguous_by_skips() {
    let (lab, history) = Lab::planted(4, 3);
    let flags = format!("--good good --deterministic --skip {} {TEST}", history[2]);
    result("ambiguous-skipped", &lab, &flags);
}

#[test]
fn result_with_a_repair() {
    let (lab, flags) = untestable_stretch();
    result("repair", &lab, &flags);
}

#[test]
fn result_halted() {
    let (lab, _) = Lab::planted(4, 3);
    let test = quoted(&format!("{JUDGE} || {{ echo on fire; exit 255; }}"));
    result("halt-exit-code", &lab, &format!("--good good --test {test}"));
}

/// Snapshots what each of these bisects prints when it halts, and checks that it gives this reason.
#[track_caller]
fn halts(name: &str, reason: &str, lab: &Lab, runs: &[impl Display]) {
    let mut transcript = Transcript::new(lab);
    for flags in runs {
        let ended = transcript.call(&format!("run {flags}"));
        ended.exits(4).says(&format!("Halted ({reason})"));
    }
    transcript.matches(&format!("halt-{name}"));
}

#[test]
fn halt_exit_code_for_a_signal_or_a_timeout() {
    let (lab, _) = Lab::planted(2, 1);
    let runs = [
        "--good good --test 'kill -KILL $$'",
        "--good good --timeout 100ms --on-timeout halt --test 'sleep 300'",
        "--good good --build 'exit 255' --test true",
    ];
    halts("exit-code-others", "exit-code", &lab, &runs);
}

#[test]
fn halt_picture_unknown() {
    let (lab, _) = Lab::of(Plan::new().line(2, &[(1, ("level", "128")), (2, ("level", "255"))]));
    lab.write(
        "repo/render.sh",
        "#!/bin/sh\n{ echo P2 32 32 255; yes $(cat level 2>/dev/null || echo 0) 2>/dev/null | head -n 1024; } >frame.pgm\n",
    );
    let run = "--good good --compare-image frame.pgm -- ./render.sh";
    halts("picture-unknown", "picture-unknown", &lab, &[run]);
}

#[test]
fn halt_patch_fails() {
    let (lab, _) = Lab::planted(2, 1);
    let patch = lab.write(
        "fix.patch",
        "--- a/library\n+++ b/library\n@@ -1,2 +1,2 @@\n nowhere\n-to be\n+found\n",
    );
    let run = format!("--good good --patch good..main={patch} {TEST}");
    halts("patch-fails", "patch-fails", &lab, &[run]);
}

#[test]
fn halt_good_end_fails() {
    let (lab, _) = Lab::planted(2, 1);
    let runs = [
        "--good good --deterministic --test false",
        "--good good --test false",
        "--good auto --deterministic --test false",
    ];
    halts("good-end-fails", "good-end-fails", &lab, &runs);
}

#[test]
fn halt_good_end_fails_as_often_as_the_bad() {
    let (lab, _) = Lab::planted(1, 1);
    let every_other_run = lab.test("[ $(($(grep -c $BISECT_COMMIT $LAB/runs) % 2)) = 0 ]");
    let run = format!("--good good {every_other_run}");
    halts("ends-alike", "good-end-fails", &lab, &[run]);
}

#[test]
fn halt_bad_end_passes() {
    let (lab, _) = Lab::planted(2, 1);
    let runs = [
        "--good good --deterministic --test true",
        "--good good --metric 'took ([0-9]+)' --test 'echo took 500'",
    ];
    halts("bad-end-passes", "bad-end-passes", &lab, &runs);
}

#[test]
fn halt_an_end_is_marked_as_the_other() {
    let (lab, _) = Lab::planted(2, 1);
    lab.run("--test 'exit 255'").halted("exit-code");
    lab.call("mark good main").exits(0);
    let mut transcript = Transcript::new(&lab);
    transcript.call("resume").says("it is marked so");
    transcript.matches("halt-end-marked");
}

#[test]
fn halt_end_untestable() {
    let (lab, _) = Lab::planted(2, 1);
    let runs = [
        "--good good --build 'echo no compiler; false' --test true",
        "--good good --test 'grep -q broken state && exit 1; exit 125'",
    ];
    halts("end-untestable", "end-untestable", &lab, &runs);
}

#[test]
fn halt_merge_base_bad() {
    let mut plan = Plan::new().line(2, &[(1, BUG)]);
    let release = plan.commit(&[1], &[("state", "fine on the release branch\n")]);
    plan.commit(&[2], &[]);
    let (lab, history) = Lab::of(plan);
    let run = format!("--good {} --deterministic {TEST}", history[release]);
    halts("merge-base-bad", "merge-base-bad", &lab, &[run]);
}

#[test]
fn halt_budget_spent() {
    let (lab, _) = Lab::planted(8, 3);
    let model = Server::start(0, |_, request| rightly(request));
    let model = model_flags(&model);
    let runs = [
        format!("--good good --max-runs 3 {TEST}"),
        format!("--good good --deterministic --max-time 1ms {TEST}"),
        format!("--good good --llm-max-requests 1 {model}"),
        format!("--good good --llm-max-tokens 2600 {model}"),
    ];
    halts("budget-spent", "budget-spent", &lab, &runs);
}

#[test]
fn halt_model_fails() {
    let (lab, _) = Lab::planted(4, 3);
    let refusing = Server::start(0, |_, _| {
        ("401 Unauthorized", r#"{"error": {"message": "wrong key"}}"#.to_owned())
    });
    let rambling = Server::start(0, |_, _| completion(&"It looks bad to me.".into()));
    let runs = [&refusing, &rambling].map(|model| format!("--good good {}", model_flags(model)));
    halts("model-fails", "model-fails", &lab, &runs);
}

#[test]
fn halt_undecided_by_a_model() {
    let (lab, _) = Lab::planted(4, 3);
    let always_bad = Server::start(0, |_, _| completion(&verdict(true)));
    let blames_empty_diffs = Server::start(0, |_, request| {
        let diff = prompt(request);
        completion(&verdict(diff.contains("+broken") || diff.contains("(no change)")))
    });
    let wavering = Server::start(0, |number, _| completion(&verdict(number % 2 == 0)));
    let runs = [
        format!("--good good {}", model_flags(&always_bad)),
        format!("--good good {}", model_flags(&blames_empty_diffs)),
        format!("--good good --bad main~2 {}", model_flags(&wavering)),
    ];
    halts("undecided-model", "undecided", &lab, &runs);
}

#[test]
fn halt_rigs_unreachable() {
    let (lab, _) = Lab::planted(2, 1);
    let sshd = Sshd::new(&lab);
    let _running = sshd.start();
    let steps = format!("--good good --deterministic {} {TEST}", BUILD_ARTIFACT);
    let dead = format!("{steps} {}", sshd.flags(&["dead"]));
    let sick = format!("{steps} {} --rig-health 'echo too hot; false'", sshd.flags(&["rig1"]));
    halts("rigs-unreachable", "rigs-unreachable", &lab, &[dead, sick]);
}

#[test]
fn halt_commit_kills_rigs() {
    let (lab, _) = Lab::planted(4, 3);
    let sshd = Sshd::new(&lab);
    let _running = sshd.start();
    let cut = lab.write("cut-link", CUT_LINK);
    let run = format!(
        "--good good --deterministic {} {} --test '. {cut}'",
        BUILD_ARTIFACT,
        sshd.flags(&["rig1"])
    );
    let go_on = format!("{run} --on-halt continue");
    halts("commit-kills-rigs", "commit-kills-rigs", &lab, &[run, go_on]);
}

#[test]
fn halt_workers_unfit() {
    let (lab, _) = Lab::planted(2, 1);
    let fleet = Fleet::start(&lab);
    let _agent = fleet.agent("a1", "");
    sh(&lab.root, "rm -rf a1/mirrors; touch a1/mirrors");
    let run = format!("--good good {} --rig-wait 1ms {TEST}", fleet.client);
    halts("workers-unfit", "workers-unfit", &lab, &[run]);
}

#[test]
fn halt_workers_disagree() {
    let (lab, _) = Lab::planted(2, 1);
    let fleet = Fleet::start(&lab);
    let _seeing = fleet.agent("seeing", "");
    // The third run halts the bisect, so that its worker can be swapped once both ends are tested.
    let test = lab.test(&format!(
        "[ $BISECT_WORKER = blind ] && exit 0; [ $(wc -l <$LAB/runs) = 3 ] && exit 255; {JUDGE}"
    ));
    lab.run(&format!("{} {test}", fleet.client)).halted("exit-code");
    fleet.ask("workers drain seeing");
    let _blind = fleet.agent("blind", "");
    let mut transcript = Transcript::new(&lab);
    transcript
        .call(&format!("resume {}", fleet.client))
        .says("Halted (workers-disagree)");
    transcript.matches("halt-workers-disagree");
}

#[test]
fn halt_interrupted() {
    let (lab, _) = Lab::planted(2, 1);
    let job = lab.start_run(&lab.test("sleep 300"));
    wait_until("a run", || !lab.runs().is_empty());
    job.signal(Signal::SIGINT);
    job.wait().exits(130);
    let mut transcript = Transcript::new(&lab);
    transcript.call("status").says("Halted (interrupted)");
    lab.call("cancel").exits(0);
    transcript.call("status");
    transcript.matches("halt-interrupted");
}

/// Snapshots the notes on the latest bisect: the kind and the words of each.
#[track_caller]
fn snapshot_notes(name: &str, lab: &Lab) {
    let status = lab.call("status --json").exits(0).json();
    let mut transcript = Transcript::new(lab);
    transcript.record(
        "status --json  # only its notes",
        &format!("{:#}\n", status["notes"]),
        0,
    );
    transcript.matches(&format!("note-{name}"));
}

#[test]
fn note_stale_build() {
    let (lab, history) = Lab::planted(4, 3);
    lab.run("--build '[ -e built ] || cp state built' --test '! grep -q broken built'")
        .found(&history[3]);
    snapshot_notes("stale-build", &lab);
}

#[test]
fn note_other_cause() {
    let (lab, history) = Lab::of(Plan::new().line(4, &[(1, BUG), (2, ("state", "fine\n")), (4, BUG)]));
    lab.run(&format!("--deterministic --bad {} {TEST}", history[1]))
        .found(&history[1]);
    lab.call(&format!("resume --json --bad {}", history[2]))
        .halted("bad-end-passes");
    lab.call("resume --json --bad main").found(&history[4]);
    snapshot_notes("other-cause", &lab);
}

#[test]
fn note_cosmetic_culprit() {
    let (lab, history) = Lab::of(Plan::new().line(2, &[(2, ("README.md", "words\n"))]));
    lab.run("--deterministic --test '[ ! -e README.md ]'")
        .found(&history[2]);
    snapshot_notes("cosmetic-culprit", &lab);
}

#[test]
fn note_marks_disagree() {
    let (lab, history) = Lab::planted(4, 3);
    lab.run("--test 'exit 255'").halted("exit-code");
    lab.call(&format!("mark bad {}", history[1])).exits(0);
    lab.call(&format!("mark good {}", history[2])).exits(0);
    snapshot_notes("marks-disagree", &lab);
}

#[test]
fn note_patch_distrusted() {
    let (lab, history) = Lab::of(Plan::unbuildable(1, 4, 4));
    let pick = format!("--no-repair --pick {}:{}", history[1], history[4]);
    lab.run(&format!("{pick} --build {} {TEST}", quoted(BUILD))).exits(3);
    snapshot_notes("patch-distrusted", &lab);
}

#[test]
fn note_graft() {
    let mut plan = Plan::new();
    let other_root = plan.commit(&[], &[("vendor", "fine\n")]);
    let culprit = plan.commit(&[other_root], &[("vendor", "broken\n")]);
    plan.commit(&[0, culprit], &[("vendor", "broken\n")]);
    let (lab, history) = Lab::of(plan);
    lab.run("--test '[ -e state ] && ! grep -qr broken *'")
        .found(&history[culprit]);
    snapshot_notes("graft", &lab);
}

#[test]
fn note_unanswered() {
    let (lab, history) = Lab::planted(8, 7);
    let test = lab.test(&format!("[ $BISECT_COMMIT = {} ] && exit 255; {JUDGE}", history[4]));
    lab.run(&format!("--deterministic --on-halt continue {test}"))
        .found(&history[7]);
    snapshot_notes("unanswered", &lab);
}

#[test]
fn answers_and_changes_of_flags() {
    let (lab, history) = Lab::planted(4, 3);
    let test = quoted(&format!("{JUDGE} || exit 200"));
    lab.run(&format!("--deterministic --test {test}")).halted("exit-code");
    let commands = [
        "undo".to_owned(),
        "mark skip".to_owned(),
        "undo".to_owned(),
        "resume --exit 200=bad".to_owned(),
        "mark bad".to_owned(),
        format!("mark bad {}", history[1]),
        "undo".to_owned(),
        format!("retry {}", history[2]),
        format!("resume {TEST}"),
        format!("check {}", history[3]),
        format!("check --good good {TEST}"),
    ];
    let mut transcript = Transcript::new(&lab);
    for words in commands {
        let ended = lab.call(&words);
        let is_progress = |line: &&str| line.starts_with("good ") || line.starts_with("bad ");
        let messages = ended.stderr.split_inclusive('\n').filter(|line| !is_progress(line));
        transcript.record(&words, &(messages.collect::<String>() + &ended.stdout), ended.code);
    }
    transcript.matches("answers");
}

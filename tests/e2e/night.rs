//! What happens while nobody watches: a closed terminal, a pruned repository, a damaged journal.

use std::path::Path;

use nix::sys::signal::Signal;

use crate::support::history::JUDGE;
use crate::support::job::Job;
use crate::support::lab::{BINARY, Lab};
use crate::support::shell::{read, sh, wait_until};

/// A test that waits while the file `hold` exists, from its run number `from` on.
fn held_test(lab: &Lab, from: usize) -> String {
    lab.write("hold", "");
    let wait = "timeout 100 sh -c \"echo \\$\\$ >$LAB/pid; while [ -e $LAB/hold ]; do sleep 0.1; done\"";
    lab.test(&format!("[ $(wc -l <$LAB/runs) -lt {from} ] || {wait}\n{JUDGE}"))
}

/// Returns the id of the process that is waiting.
fn wait_for_hold(lab: &Lab) -> String {
    wait_until("a test to wait", || read(lab.at("pid")).ends_with('\n'));
    read(lab.at("pid")).trim().to_owned()
}

fn run_under(lab: &Lab, wrapper: &str) -> Job {
    lab.spawn(&format!(
        "exec {wrapper} {BINARY} run --json --good good {}",
        held_test(lab, 1)
    ))
}

#[test]
fn a_closed_terminal_stops_the_run_with_its_tests_and_resume_goes_on() {
    let (lab, history) = Lab::planted(8, 5);
    let run = run_under(&lab, "env --default-signal=HUP");
    let status = format!("/proc/{}/status", wait_for_hold(&lab));
    run.signal(Signal::SIGHUP);
    run.wait().exits(130);
    wait_until("the test to end", || {
        !Path::new(&status).exists() || read(&status).contains("zombie")
    });
    sh(&lab.root, "rm hold");
    lab.call("resume --json").found(&history[5]);
}

#[test]
fn under_nohup_a_closed_terminal_stops_nothing() {
    let (lab, history) = Lab::planted(8, 5);
    let run = run_under(&lab, "nohup");
    wait_for_hold(&lab);
    run.signal(Signal::SIGHUP);
    sh(&lab.root, "rm hold");
    run.wait().found(&history[5]);
}

#[test]
fn the_lead_is_shown_before_its_proof_and_at_ctrl_c() {
    let (lab, history) = Lab::planted(8, 5);
    let run = lab.start_run(&held_test(&lab, 7));
    wait_for_hold(&lab);
    let lead = format!("Probably {} Change 5; confirming, about ", &history[5][..10]);
    wait_until("the lead", || run.stderr().contains(&lead));
    let status = lab.call("status --json").json();
    assert!(status["lead"] == history[5] && status["culprit"].is_null(), "{status}");
    for format in ["html", "markdown"] {
        lab.call(&format!("report --format {format}")).says(&lead);
    }

    run.signal(Signal::SIGINT);
    assert_eq!(run.wait().exits(130).stderr.matches(&lead).count(), 2);
    sh(&lab.root, "rm hold");
    assert!(lab.call("resume --json").found(&history[5])["lead"].is_null());
}

#[test]
fn commits_that_are_pruned_midway_halt_the_bisect_until_they_are_back() {
    let (lab, history) = Lab::planted(200, 77);
    history.git("clone -q --bare --no-local . ../copy");
    let run = lab.start_run(&held_test(&lab, 3));
    wait_for_hold(&lab);
    history.git(
        "reset -q --hard good && rm .git/ORIG_HEAD && git reflog expire --expire=now --all && git gc -q --prune=now",
    );
    // The checkout's own links would keep the commits until it is cleaned.
    sh(&lab.root, "rm -r state/checkouts/*/*/tree/repo/.git/objects hold");
    run.wait().halted("commit-missing");
    assert_eq!(lab.runs().len(), 3);
    lab.call("status --json").exits(0).says("commit-missing");

    history.git("fetch -q ../copy main:saved");
    lab.call("resume --json").found(&history[77]);
}

#[test]
fn a_damaged_journal_is_set_aside_and_kept_and_a_sound_one_stays() {
    let (lab, history) = Lab::planted(4, 2);
    let run = || lab.run(&format!("--deterministic {}", lab.test(JUDGE)));
    run().found(&history[2]);
    lab.call("gc --set-aside").exits(0).says("nothing was moved");
    lab.call("status --json").found(&history[2]);

    let damage = "no database ".repeat(1000);
    sh(&lab.root, "rm -f state/journal*");
    lab.write("state/journal", &damage);
    run().exits(1).says("polysect gc --set-aside");
    lab.call("gc --set-aside").exits(0).says("set-aside-1");
    assert_eq!(read(lab.at("state/set-aside-1/journal")), damage);
    run().found(&history[2]);
}

#[test]
fn a_notification_holds_no_terminal_escapes() {
    let (lab, history) = Lab::planted(4, 4);
    history.git("commit -q --amend -m 'Tidy \x1b]0;title\x07\x1b[2J up'");
    let notify = format!("--notify 'echo \"$BISECT_MESSAGE\" >{}'", lab.at("told"));
    lab.run(&format!("--deterministic {notify} {}", lab.test(JUDGE)))
        .exits(0);
    let told = read(lab.at("told"));
    assert!(told.contains("Tidy") && !told.contains(['\x1b', '\x07']), "{told:?}");
}

//! Halts, answers, interruptions and second terminals.

use std::io::Write;

use nix::sys::signal::Signal;

use crate::support::history::{BUG, JUDGE, Plan};
use crate::support::json::{list, notes, probes};
use crate::support::lab::{BINARY, Lab};
use crate::support::shell::{quoted, read, wait_until};

#[test]
fn a_halt_says_how_to_go_on_and_a_mark_outranks_the_test() {
    let (lab, history) = Lab::planted(40, 17);
    let test = lab.test(&format!(
        "[ $BISECT_COMMIT = {} ] && {{ echo on fire; exit 255; }}\n{JUDGE}",
        history[17]
    ));
    let ended = lab
        .run(&format!("-j 3 {test}"))
        .says("on fire")
        .says(&format!("polysect mark good {}", &history[17][..10]));
    assert_eq!(ended.halted("exit-code")["commit"], history[17]);
    lab.call("mark good").exits(0);
    lab.call("undo").exits(0).says("taken back");
    assert_eq!(lab.call("status --json").exits(0).json()["halt"]["commit"], history[17]);
    lab.call("mark bad").exits(0);
    lab.forget_runs();
    let result = lab.call("resume --json").found(&history[17]);
    assert_eq!(lab.runs_at(&history[17]), 0);
    assert!(probes(&result).iter().any(|probe| probe["source"] == "human"));

    lab.call(&format!("mark bad {}", history[16]))
        .exits(0)
        .says("contradicts");
    lab.call("resume --json").found(&history[16]);
    lab.call("mark bad no-such-commit").refused("no-such-commit");
}

#[test]
fn a_resume_with_no_answer_runs_the_halted_step_again() {
    let (lab, history) = Lab::planted(20, 6);
    for (breakage, reason) in [
        ("exit 255", "exit-code"),
        ("exit 1", "good-end-fails"),
        ("exit 0", "bad-end-passes"),
        ("exit 125", "end-untestable"),
    ] {
        lab.write("breakage", breakage);
        lab.run(&format!("-j 3 {}", lab.test(&format!(". $LAB/breakage; {JUDGE}"))))
            .halted(reason);
        lab.write("breakage", "");
        lab.call("resume --json").found(&history[6]);
    }
}

#[test]
fn a_changed_rule_judges_stored_outcomes_again_and_a_changed_command_retires_them() {
    let (lab, history) = Lab::planted(64, 30);
    lab.run(&format!(
        "--deterministic {}",
        lab.test(&format!("{JUDGE} || exit 200"))
    ))
    .halted("exit-code");
    lab.call("resume --json --exit 200=bad")
        .says("judged anew")
        .found(&history[30]);
    assert_eq!(lab.runs_at(&history[64]), 1);

    lab.forget_runs();
    lab.run(&format!(
        "--deterministic {}",
        lab.test(&format!("{JUDGE} || echo oops; true"))
    ))
    .halted("bad-end-passes");
    lab.call("resume --json --bad-if oops").found(&history[30]);
    assert_eq!(lab.runs_at(&history[64]), 1);

    history.git("commit -q --allow-empty -m 'HEAD moves on'");
    let result = lab
        .call("resume --json --bad-if '' --test '[ $(git rev-list --count HEAD) -le 10 ]'")
        .says("retired")
        .found(&history[10]);
    assert_eq!(result["commits"], 64);
}

#[test]
fn on_halt_continue_puts_off_a_question_until_it_needs_the_answer() {
    let (lab, history) = Lab::of(Plan::new().line(64, &[(31, ("odd", "x")), (34, ("odd", "")), (50, BUG)]));
    let result = lab
        .run(&format!(
            "--on-halt continue {}",
            lab.test(&format!("[ -e odd ] && exit 255; {JUDGE}"))
        ))
        .found(&history[50]);
    assert_eq!(notes(&result), ["unanswered"]);

    for asked in [49, 64] {
        let test = lab.test(&format!("[ $BISECT_COMMIT = {} ] && exit 255; {JUDGE}", history[asked]));
        assert_eq!(
            lab.run(&format!("--on-halt continue --deterministic {test}"))
                .halted("exit-code")["commit"],
            history[asked]
        );
        assert!(lab.call("status --json").json()["candidates_left"].as_u64().unwrap() <= 2);
    }
    lab.forget_runs();
    lab.run(&format!("--on-halt continue {}", lab.test("exit 255")))
        .halted("exit-code");
    assert_eq!(lab.runs().len(), 3);
}

#[test]
fn ctrl_c_and_kill_lose_only_the_running_step() {
    let (lab, history) = Lab::planted(256, 99);
    let test = lab.test(&format!(
        "case $(wc -l <$LAB/runs) in 4 | 8) sleep 300 ;; esac; {JUDGE}"
    ));
    let job = lab.start_run(&format!("--deterministic {test}"));
    wait_until("the fourth run", || lab.runs().len() == 4);
    job.signal(Signal::SIGINT);
    job.wait().exits(130).says("polysect resume");
    assert_eq!(lab.call("status --json").json()["halt"]["reason"], "interrupted");
    let job = lab.start("resume");
    wait_until("the eighth run", || lab.runs().len() == 8);
    drop(job);
    lab.call("resume --json").found(&history[99]);
    assert_eq!(lab.runs().len(), 10 + 2);
}

#[test]
fn a_second_terminal_sees_marks_and_cancels_a_live_run() {
    let (lab, history) = Lab::planted(30, 12);
    let job = lab.start_run(&lab.test(&format!("[ $BISECT_COMMIT = {} ] && sleep 300; {JUDGE}", history[30])));
    wait_until("a run", || !lab.runs().is_empty());
    assert_eq!(lab.call("status --json").json()["state"], "running");
    assert_eq!(lab.call("list --json").json()[0]["state"], "running");
    lab.call("mark bad main").exits(0);
    job.wait().found(&history[12]);

    lab.forget_runs();
    let job = lab.start_run(&lab.test("sleep 300"));
    wait_until("a run", || !lab.runs().is_empty());
    lab.call("cancel").exits(0);
    assert_eq!(job.wait().exits(1).json()["state"], "cancelled");
    lab.call("list").exits(0).says("cancelled").says("found");
}

#[test]
fn at_a_terminal_run_asks_and_goes_on() {
    let (lab, history) = Lab::planted(16, 5);
    let test = lab.test(&format!(
        "[ $BISECT_COMMIT = {} ] && {{ printf 'look \\033]0;here\\007'; exit 255; }}\n{JUDGE}",
        history[5]
    ));
    let line = format!("{} run --good good {test}", quoted(BINARY));
    let mut job = lab.spawn(&format!(
        "TERM=xterm NO_COLOR=1 script -qec {} {}",
        quoted(&line),
        lab.at("typescript")
    ));
    wait_until("the question", || job.stdout().contains("[g]ood, [b]ad"));
    job.child.stdin.as_mut().unwrap().write_all(b"b\n").unwrap();
    let ended = job
        .wait()
        .exits(0)
        .says(&format!("{} is the first bad commit", history[5]));
    assert!(!ended.stdout.contains("\x1b]0;") && !ended.stdout.contains("\x1b[31m"));
}

#[test]
fn logs_go_both_ways_between_git_and_polysect() {
    let (lab, history) = Lab::planted(100, 37);
    let replayed = |log: String| history.git(&format!("bisect replay {} && git bisect reset", lab.write("log", log)));
    lab.run(&format!("-j 4 {}", lab.test(JUDGE))).found(&history[37]);
    assert!(replayed(lab.call("log").stdout).contains(&format!("{} is the first bad", history[37])));
    lab.call("run --json --find fix --bad good --good main -j 4 --test 'grep -q broken state'")
        .found(&history[37]);
    assert!(replayed(lab.call("log").stdout).contains(&format!("{} is the first fixed", history[37])));

    history.git(
        "bisect start HEAD good && git bisect bad && git bisect good && git bisect log >../log && git bisect reset",
    );
    lab.forget_runs();
    lab.call(&format!(
        "run --json --deterministic --replay {} {}",
        lab.at("log"),
        lab.test(JUDGE)
    ))
    .found(&history[37]);
    let tested = lab.tested(&history);
    assert!(tested.iter().all(|at| matches!(at, 0 | 25..=50 | 100)), "{tested:?}");
}

#[test]
fn a_spent_budget_ranks_the_candidates_and_can_be_raised() {
    let (lab, history) = Lab::planted(200, 120);
    let ended = lab
        .run(&format!("-j 2 --max-runs 6 {}", lab.test(JUDGE)))
        .says("The likeliest commits");
    assert_eq!(list(&ended.json()["candidates"]).len(), 10);
    assert_eq!(probes(&ended.json()).len(), 6);
    ended.halted("budget-spent");
    lab.call("resume --json --max-runs 100").found(&history[120]);
    lab.run(&format!("--max-time 1ms {}", lab.test(JUDGE)))
        .halted("budget-spent");
    lab.call("resume --json --max-time 1h").found(&history[120]);
}

#[test]
fn notify_hears_of_each_halt_and_of_the_end_once() {
    let (lab, history) = Lab::planted(16, 5);
    let test = lab.test(&format!("[ $BISECT_COMMIT = {} ] && exit 255; {JUDGE}", history[5]));
    lab.run(&format!("--notify 'cat >>{}; echo chatter' {test}", lab.at("told")))
        .halted("exit-code");
    lab.call("status").exits(0);
    lab.call("mark bad").exits(0);
    lab.call("resume --json").found(&history[5]);
    let states: Vec<serde_json::Value> = read(lab.at("told"))
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["state"].clone())
        .collect();
    assert_eq!(states, ["halted", "found"]);
}

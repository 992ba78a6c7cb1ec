//! Rigs behind a real sshd on this machine. Whatever restarts a rig is tested in containers.

use crate::support::fleet::{BUILD_ARTIFACT, Fleet, JUDGE_ARTIFACT};
use crate::support::history::{BUG, Plan};
use crate::support::lab::Lab;
use crate::support::shell::{is_alive, read, wait_until};
use crate::support::sshd::{CUT_LINK, Sshd};

#[test]
fn builds_are_tested_on_the_rigs_that_answer_with_the_script_and_the_right_bytes() {
    let script = "#!/bin/sh\n[ -n \"$SSH_CONNECTION\" ] && [ ! -e .git ] && [ ! -e library ] && [ -e extra ] || exit 255\ncp out/rev \"$BISECT_OUT\"\n";
    let mut plan = Plan::default();
    plan.commit(
        &[],
        &[("state", "flawless\n"), ("library", "x"), ("prepare.sh", script)],
    );
    let (lab, history) = Lab::of(plan.line(60, &[(21, ("state", "isbroken\n"))]));
    let sshd = Sshd::new(&lab);
    let _running = sshd.start();
    lab.write("repo/extra", "carried");
    let build = BUILD_ARTIFACT.replace(">out/rev", ">out/rev && touch -d 2020-01-01 out/*");
    let test = lab.test(&format!("./prepare.sh || exit; {JUDGE_ARTIFACT}"));
    lab.run(&format!(
        "-j 2 --carry extra {} {build} {test}",
        sshd.flags(&["rig1", "dead", "rig2"])
    ))
    .says("dead:")
    .found(&history[21]);
    assert!(lab.runs().iter().all(|(_, worker)| worker.starts_with("rig")));
    lab.call(&format!("output --save {}", lab.at("kept"))).exits(0);
    assert_eq!(read(lab.at("kept/rev")).trim(), history[21]);
}

#[test]
fn a_tests_own_255_or_127_is_told_from_a_dead_link() {
    let (lab, history) = Lab::planted(10, 4);
    let sshd = Sshd::new(&lab);
    let flags = format!("{} {BUILD_ARTIFACT}", sshd.flags(&["rig1"]));
    lab.run(&format!(
        "{flags} {}",
        lab.test(&format!("{JUDGE_ARTIFACT} || no-such-command"))
    ))
    .halted("rigs-unreachable");
    let _running = sshd.start();
    lab.call("resume --json").found(&history[4]);
    assert_eq!(
        lab.run(&format!("{flags} --test 'echo mine; exit 255'"))
            .halted("exit-code")["output"],
        "mine"
    );
}

#[test]
fn a_link_that_breaks_in_a_test_is_no_verdict_unless_the_user_says_so() {
    let (lab, history) = Lab::planted(10, 4);
    let sshd = Sshd::new(&lab);
    let _running = sshd.start();
    let flags = format!("{} {BUILD_ARTIFACT} --deterministic", sshd.flags(&["rig1"]));
    lab.run(&format!(
        "{flags} {}",
        lab.test(&format!(
            "[ $(wc -l <$LAB/runs) = 2 ] && {{ {CUT_LINK}; }}; {JUDGE_ARTIFACT}"
        ))
    ))
    .says("went away")
    .found(&history[4]);
    lab.run(&format!(
        "{flags} {}",
        lab.test(&format!("{JUDGE_ARTIFACT} || {{ {CUT_LINK}; }}"))
    ))
    .halted("commit-kills-rigs");
    lab.call("resume --json --on-rig-lost bad").found(&history[4]);
}

#[test]
fn cancelling_or_a_timeout_ends_the_process_on_the_rig() {
    let (lab, history) = Lab::planted(4, 3);
    let sshd = Sshd::new(&lab);
    let _running = sshd.start();
    let flags = format!(
        "{} {BUILD_ARTIFACT} --deterministic {}",
        sshd.flags(&["rig1"]),
        lab.test(&format!("sleep 300 & echo $! >>$LAB/pids; {JUDGE_ARTIFACT} || wait"))
    );
    let job = lab.start_run(&flags);
    wait_until("a test", || !read(lab.at("pids")).is_empty());
    lab.call("cancel").exits(0);
    job.wait().exits(1);
    lab.run(&format!("--timeout 4s {flags}")).found(&history[3]);
    wait_until("the processes to end", || !read(lab.at("pids")).lines().any(is_alive));
}

#[test]
fn two_runs_that_name_one_rig_take_turns() {
    let (lab, history) = Lab::planted(16, 6);
    let sshd = Sshd::new(&lab);
    let _running = sshd.start();
    let test = lab.test(&format!(
        "mkdir $LAB/busy || exit 255; sleep 0.2; rmdir $LAB/busy; {JUDGE_ARTIFACT}"
    ));
    let jobs = ["one", "other"].map(|user| {
        lab.start_run(&format!(
            "--deterministic --state-dir {} {} {BUILD_ARTIFACT} {test}",
            lab.at(user),
            sshd.flags(&["rig1"])
        ))
    });
    for job in jobs {
        job.wait().found(&history[6]);
    }
}

#[test]
fn an_agents_sick_rig_is_set_aside_and_tried_again() {
    let (lab, history) = Lab::of(Plan::new().line(30, &[(12, BUG)]));
    let (sshd, fleet) = (Sshd::new(&lab), Fleet::start(&lab));
    let _running = sshd.start();
    let health = format!("--rig-health '[ $BISECT_WORKER = rig1 ] || cat {}'", lab.at("mended"));
    let _agents = [
        fleet.agent("builder", "--slots 2"),
        fleet.agent(
            "bench",
            &format!("--slots 0 --label gpu {health} {}", sshd.flags(&["rig1", "rig2"])),
        ),
    ];
    let test = lab.test(&format!(
        "[ -e installed ] || exit 255; until grep -q rig2 $LAB/runs; do sleep 0.1; done; {JUDGE_ARTIFACT}"
    ));
    let job = lab.start_run(&format!(
        "{} --test-on gpu --install 'touch installed' {BUILD_ARTIFACT} {test}",
        fleet.client
    ));
    wait_until("the rig to be sick", || {
        fleet
            .ask("workers")
            .as_array()
            .unwrap()
            .iter()
            .any(|worker| worker["name"] == "rig2" && worker["state"] == "sick")
    });
    assert!(lab.runs().iter().all(|(_, worker)| worker == "rig1"));
    lab.write("mended", "");
    job.wait().found(&history[12]);
}

#[test]
fn any_login_shell_gets_the_test_unchanged_and_a_timeout_ends_it_with_no_group_of_its_own() {
    for shell in ["tcsh", "fish"] {
        let (lab, history) = Lab::planted(4, 4);
        let sshd = Sshd::new(&lab);
        sshd.add(
            "server",
            &format!("ForceCommand {shell} -c \"$SSH_ORIGINAL_COMMAND\"; exit $?"),
        );
        sshd.add("config", "RemoteCommand tmux attach\nRequestTTY force");
        let _running = sshd.start();
        let unchanged = r"[ $(printf %s '\\!' | wc -c) = 3 ] || exit 255";
        let test = format!("{unchanged}\n{JUDGE_ARTIFACT} && exit\necho $$ >>$LAB/pids; exec env -i sleep 300");
        let rig = sshd.flags(&["rig1"]).replace(" rig'", " (rig) $a&b!'");
        lab.run(&format!(
            "{rig} {BUILD_ARTIFACT} --deterministic --timeout 5s {}",
            lab.test(&test)
        ))
        .found(&history[4]);
        wait_until("the test to end", || !read(lab.at("pids")).lines().any(is_alive));
        assert!(lab.root.join("rig1 (rig) $a&b!/polysect/work").is_dir());
    }
}

#[test]
fn an_unknown_host_key_is_not_accepted_unseen() {
    let (lab, _) = Lab::planted(4, 2);
    let sshd = Sshd::new(&lab);
    let _running = sshd.start();
    lab.write("ssh/config", read(lab.at("ssh/config")).replace("accept-new", "ask"));
    let ended = lab.run(&format!("{} {BUILD_ARTIFACT} --test true", sshd.flags(&["rig1"])));
    ended.says("to check and accept it").halted("rigs-unreachable");
    assert_eq!(read(lab.at("ssh/known")), "");
}

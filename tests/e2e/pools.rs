//! Agents on demand, with this machine's own processes for a cluster.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::fleet::{BUILD_ARTIFACT, Fleet, JUDGE_ARTIFACT};
use crate::support::history::JUDGE;
use crate::support::lab::{BINARY, Lab};
use crate::support::shell::{is_alive, read, sh, wait_until};

/// A job waits in the queue while the file `hold` is there, and cannot be submitted while `down` is.
fn cluster(lab: &Lab, pools: &[(&str, &str)]) -> String {
    lab.write(
        "launch.sh",
        format!(
            "echo $POLYSECT_NAME >>tried; [ ! -e down ] || {{ echo 'no such partition' >&2; exit 1; }}
            (while [ -e hold ]; do sleep 0.1; done; exec {BINARY} agent --state-dir $POLYSECT_NAME) 2>$POLYSECT_NAME.log &
            echo $! >$POLYSECT_NAME.pid; echo $POLYSECT_NAME >>launched"
        ),
    );
    let commands =
        "launch = 'sh launch.sh'\ncancel = 'kill $(cat $POLYSECT_NAME.pid); echo $POLYSECT_NAME >>cancelled'";
    let text: String = pools
        .iter()
        .map(|(name, more)| format!("[pools.{name}]\n{commands}\n{more}\n"))
        .collect();
    format!("--pools {}", lab.write("pools.toml", text))
}

fn names(lab: &Lab, file: &str) -> Vec<String> {
    let mut names: Vec<String> = read(lab.at(file)).lines().map(str::to_owned).collect();
    names.sort();
    names
}

fn pid(lab: &Lab, name: &str) -> String {
    read(lab.at(&format!("{name}.pid"))).trim().to_owned()
}

fn nothing_is_left(lab: &Lab, fleet: &Fleet) {
    wait_until("every agent to be given back", || {
        names(lab, "launched")
            .iter()
            .all(|name| names(lab, "cancelled").contains(name) && !is_alive(&pid(lab, name)))
            && fleet.ask("tokens").as_array().unwrap().len() == 2
    });
    assert_eq!(
        (sh(&lab.root, "ls hub/launches"), fleet.ask("workers")),
        (String::new(), serde_json::json!([]))
    );
}

#[test]
fn agents_come_by_label_up_to_the_maximum_and_leave_when_idle() {
    let (lab, history) = Lab::planted(60, 33);
    let pools = [
        ("cpu", "max = 2\nidle = '3s'"),
        ("gpu", "labels = 'gpu'\nmax = 1\nidle = '1s'"),
    ];
    let fleet = Fleet::with(&lab, &cluster(&lab, &pools));
    let waiting = fleet.detach(&format!("--build-on arm --test-on gpu {BUILD_ARTIFACT} --test false"));
    lab.run(&format!("{} --deterministic {}", fleet.client, lab.test(JUDGE)))
        .found(&history[33]);
    assert!(names(&lab, "launched").iter().all(|name| name.starts_with("cpu-")) && names(&lab, "launched").len() >= 2);
    fleet.ask(&format!("cancel --id {waiting}"));

    lab.forget_runs();
    let job = lab.start_run(&format!(
        "{} --deterministic --test-on gpu {BUILD_ARTIFACT} {}",
        fleet.client,
        lab.test(JUDGE_ARTIFACT)
    ));
    wait_until("the answer", || {
        let pools = fleet.ask("workers pools");
        let count = |pool: &serde_json::Value| pool["running"].as_u64().unwrap() + pool["starting"].as_u64().unwrap();
        assert!(count(&pools[0]) <= 2 && count(&pools[1]) <= 1, "{pools}");
        job.stdout().ends_with("}\n")
    });
    job.wait().found(&history[33]);
    assert!(lab.runs().iter().all(|(_, worker)| worker.starts_with("gpu-")));
    nothing_is_left(&lab, &fleet);
}

#[test]
fn a_restart_launches_nothing_twice_and_leaves_nothing_behind() {
    let (lab, history) = Lab::planted(30, 12);
    lab.write("hold", "");
    let mut fleet = Fleet::with(&lab, &cluster(&lab, &[("cpu", "max = 2\nidle = '1h'")]));
    let job = lab.start_run(&format!("{} --deterministic --test '{JUDGE}'", fleet.client));
    wait_until("two jobs", || {
        job.stderr().contains("pool cpu is starting 2") && names(&lab, "launched").len() == 2
    });
    fleet.restart();
    sh(&lab.root, "rm hold");
    job.wait().found(&history[12]);
    assert_eq!(names(&lab, "launched").len(), 2);
    let secrets = sh(&lab.root, "cut -d. -f5 hub/launches/* hub/agent.token");
    lab.write("secrets", &secrets);
    assert_eq!(
        (
            secrets.lines().count(),
            sh(&lab.root, "grep -lasFf secrets /proc/[0-9]*/cmdline *.log || true")
        ),
        (3, String::new())
    );

    lab.write("pools.toml", "[pools]");
    fleet.restart();
    nothing_is_left(&lab, &fleet);
}

#[test]
fn a_launch_that_keeps_failing_backs_off_and_shows_why() {
    let (lab, history) = Lab::planted(4, 2);
    lab.write("down", "");
    let fleet = Fleet::with(&lab, &cluster(&lab, &[("cpu", "max = 3\nidle = '1s'")]));
    let job = lab.start_run(&format!("{} --deterministic --test '{JUDGE}'", fleet.client));
    wait_until("a second failure", || {
        job.stderr().contains("no such partition (try 2, pausing 4s)")
    });
    assert!(names(&lab, "tried").len() <= 6);
    lab.call(&format!("workers {}", fleet.client)).says("no such partition");
    sh(&lab.root, "rm down");
    job.wait().found(&history[2]);
    assert_eq!(fleet.ask("workers pools")[0]["fault"], "");
    nothing_is_left(&lab, &fleet);

    for (text, word) in [
        ("max = 1\nidel = 3", "idel"),
        ("slots = 2", "max"),
        ("max = 1\nidle = 'soon'", "soon"),
    ] {
        lab.call(&format!(
            "coordinator --listen 127.0.0.1:0 {}",
            cluster(&lab, &[("cpu", text)])
        ))
        .refused(word);
    }
}

#[test]
fn a_preempted_agent_is_no_verdict_even_if_its_test_is_signalled_first() {
    let (lab, history) = Lab::planted(8, 6);
    let fleet = Fleet::with(
        &lab,
        &cluster(
            &lab,
            &[(
                "cpu",
                "max = 1\nidle = '1s'\nalive = 'grep -qs \") [RSD] \" /proc/$(cat $POLYSECT_NAME.pid)/stat || exit 1'",
            )],
        ),
    );
    let trap = format!(
        "[ $BISECT_COMMIT = {} ] && mkdir $LAB/once && {{ trap 'exit 1' TERM; sleep 300 & echo $$ $BISECT_WORKER >$LAB/victim; wait; }}",
        history[0]
    );
    let job = lab.start_run(&format!(
        "{} --deterministic {}",
        fleet.client,
        lab.test(&format!("{trap}; {JUDGE}"))
    ));
    wait_until("the test", || read(lab.at("victim")).ends_with('\n'));
    let victim = read(lab.at("victim"));
    let (test, agent) = victim.trim().split_once(' ').unwrap();
    for pid in [test, &pid(&lab, agent)] {
        kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGTERM).unwrap();
    }
    job.wait().found(&history[6]);
    nothing_is_left(&lab, &fleet);
}

#[test]
fn an_idle_agent_leaves_by_itself_also_when_it_has_no_coordinator() {
    let lab = Lab::new();
    let mut fleet = Fleet::start(&lab);
    fleet
        .agent_with("hub/agent.token", "a1", "--idle-exit 1s")
        .wait()
        .exits(0)
        .says("nothing to do");
    fleet.coordinator = None;
    fleet
        .agent_with("hub/agent.token", "a1", "--idle-exit 1s")
        .wait()
        .exits(0);
}

//! Bisects on a fleet: placement, sharing, and agents and coordinators that fail.

use std::collections::HashSet;

use crate::support::fleet::{BUILD_ARTIFACT, Fleet, JUDGE_ARTIFACT};
use crate::support::history::{BUG, JUDGE, Plan};
use crate::support::http::Server;
use crate::support::json::{list, notes, probes, text};
use crate::support::lab::Lab;
use crate::support::shell::{free_port, is_alive, read, sh, wait_until};

#[test]
fn agents_need_neither_the_origin_nor_the_client_and_get_only_what_is_new() {
    let (lab, history) = Lab::planted(60, 33);
    let fleet = Fleet::start(&lab);
    let id = fleet.detach(&lab.test(&format!("git describe --tags || exit 255; {JUDGE}")));
    assert!(fleet.ask("status")["waiting"].as_str().unwrap().contains("no agent"));
    sh(&lab.root, "mv repo moved; rm -rf state");
    let _agent = fleet.agent("a1", "--slots 2");
    lab.call(&format!("resume --json --id {id} {}", fleet.client))
        .found(&history[33]);
    lab.call(&format!("resume --json --id {id} {}", fleet.client))
        .found(&history[33]);
    lab.call(&format!("output {} --id {id} {}", &history[33][..8], fleet.client))
        .exits(0)
        .says("good-33-g");

    sh(
        &lab.root,
        "git clone -q moved repo && cd repo && echo more >notes && git commit -qam more",
    );
    lab.run(&format!("{} {}", fleet.client, lab.test(JUDGE)))
        .says("Uploading 3 git objects")
        .found(&history[33]);
}

#[test]
fn labels_route_steps_and_artifacts_keep_modes_and_links_under_a_budget() {
    let (lab, history) = Lab::planted(40, 14);
    let fleet = Fleet::with(&lab, "--artifact-budget 300K");
    let _builder = fleet.agent("builder", "--slots 2 --label cpu --artifact-budget 300K");
    let build = "[ $BISECT_WORKER = builder ] || exit 255; mkdir -p out; head -c 100000 /dev/urandom >out/bulk; \
                 printf \"#!/bin/sh\\n[ $(cat state) = fine ]\" >out/real; chmod 750 out/real; ln -sf real out/link";
    let test = lab.test("[ -L out/link ] && [ $(stat -c %a out/real) = 750 ] || exit 255; out/link");
    let job = lab.start_run(&format!(
        "{} --build-on cpu --test-on gpu --artifact out --build '{build}' {test}",
        fleet.client
    ));
    wait_until("word of the missing label", || job.stderr().contains("the label gpu"));
    let _device = fleet.agent("device", "--label gpu --artifact-budget 300K");
    job.wait().found(&history[14]);
    assert!(lab.runs().iter().all(|(_, worker)| worker == "device"));
    // Each artifact takes 100K, and a few that are about to be tested may stay past the budget.
    let built: HashSet<usize> = lab.tested(&history).into_iter().collect();
    assert!(built.len() > 5);
    for home in ["builder", "device", "hub"] {
        assert!(
            sh(&lab.root, &format!("ls {home}/artifacts")).lines().count() <= 5,
            "{home}"
        );
    }
}

#[test]
fn a_killed_agent_is_no_verdict() {
    let (lab, history) = Lab::planted(60, 33);
    let fleet = Fleet::start(&lab);
    let doomed = fleet.agent("doomed", "--slots 2");
    let job = lab.start_run(&format!(
        "{} {}",
        fleet.client,
        lab.test(&format!("[ $BISECT_WORKER = doomed ] && sleep 300; {JUDGE}"))
    ));
    wait_until("two runs", || lab.runs().len() == 2);
    drop(doomed);
    let _spare = fleet.agent("spare", "--slots 2");
    let result = job.wait().found(&history[33]);
    assert!(probes(&result).iter().all(|probe| probe["worker"] == "spare"));
}

#[test]
fn a_killed_coordinator_repeats_no_finished_step_even_if_the_agent_is_killed_too() {
    let (lab, history) = Lab::planted(256, 99);
    let mut fleet = Fleet::start(&lab);
    let mut agent = fleet.agent("a1", "");
    let test = lab.test(&format!("n=$(wc -l <$LAB/runs); case $n in 3 | 6) until [ -e $LAB/go$n ]; do sleep 0.1; done ;; esac; echo said; {JUDGE}"));
    let job = lab.start_run(&format!("{} --deterministic {test}", fleet.client));
    for run in [3, 6] {
        wait_until("the run", || lab.runs().len() == run);
        fleet.coordinator = None;
        lab.write(&format!("go{run}"), "");
        wait_until("the result to wait on disk", || {
            !sh(&lab.root, "find a1 -name report").is_empty()
        });
        if run == 6 {
            drop(agent);
            agent = fleet.agent_with("hub/agent.token", "a1", "");
        }
        fleet.restart();
    }
    job.wait().found(&history[99]);
    assert_eq!(lab.runs().len(), 10);
    lab.call(&format!("output {} {}", lab.runs()[5].0, fleet.client))
        .says("said");
}

#[test]
fn a_new_bisect_takes_a_slot_from_speculation_and_a_halted_one_holds_none() {
    let (lab, history) = Lab::planted(100, 33);
    let fleet = Fleet::start(&lab);
    let _agent = fleet.agent("a1", "--slots 3");
    lab.run(&format!("{} --test 'exit 255'", fleet.client))
        .halted("exit-code");
    let slow = fleet.detach(&lab.test("sleep 3000"));
    wait_until("every slot to be taken", || lab.runs().len() == 3);
    lab.run(&format!("{} --test '{JUDGE}'", fleet.client))
        .found(&history[33]);
    assert_eq!(fleet.ask(&format!("cancel --id {slow}"))["state"], "cancelled");
    wait_until("the slots to be free", || {
        fleet.ask("workers")[0]["steps"] == serde_json::json!([])
    });
    assert_eq!(fleet.ask("list").as_array().unwrap().len(), 3);
}

#[test]
fn a_drained_worker_gets_nothing_until_it_is_restored_also_after_a_restart() {
    let (lab, history) = Lab::planted(20, 7);
    let mut fleet = Fleet::start(&lab);
    let _agent = fleet.agent("a1", "");
    assert_eq!(fleet.ask("workers drain a1")[0]["state"], "drained");
    lab.call(&format!("workers drain nobody {}", fleet.client))
        .refused("nobody");
    let job = lab.start_run(&format!("{} {}", fleet.client, lab.test(JUDGE)));
    wait_until("the bisect to wait", || job.stderr().contains("Waiting"));
    fleet.restart();
    wait_until("the agent to be back", || fleet.ask("workers")[0]["state"] == "drained");
    assert_eq!(lab.runs(), []);
    job.signal(nix::sys::signal::Signal::SIGINT);
    job.wait().exits(130).says("goes on without you");
    fleet.ask("workers restore a1");
    wait_until("the answer", || fleet.ask("status")["culprit"] == history[7]);
}

#[test]
fn a_blind_agent_is_set_aside() {
    let (lab, history) = Lab::planted(100, 33);
    let fleet = Fleet::start(&lab);
    let _agents = [fleet.agent("blind", ""), fleet.agent("seeing", "")];
    let test = lab.test(&format!(
        "[ $BISECT_WORKER = blind ] && exit 0; until [ -e $LAB/go ]; do sleep 0.1; done; {JUDGE}"
    ));
    let job = lab.start_run(&format!("{} {test}", fleet.client));
    wait_until("a run", || !lab.runs().is_empty());
    wait_until("a bad commit to pass", || {
        let status = fleet.ask("status");
        list(&status["probes"])
            .iter()
            .any(|probe| history.number(text(&probe["commit"])) >= 33)
    });
    lab.write("go", "");
    let result = job.wait().found(&history[33]);
    history.assert_verdicts(&result, 33);
    assert_eq!(notes(&result), ["workers-disagree"]);
    assert!(text(&result["notes"][0]["message"]).contains("blind"));
}

#[test]
fn a_script_may_merge_a_branch_that_it_names() {
    let mut plan = Plan::new().line(1, &[]);
    let hotfix = plan.commit(&[0], &[("hotfix", "x")]);
    plan.commit(&[1], &[]);
    let (lab, history) = Lab::of(plan.line(20, &[(9, BUG)]));
    history.git(&format!("branch hot-fix {}", history[hotfix]));
    lab.write(
        "repo/repro.sh",
        format!("#!/bin/sh\ngit merge -q --no-commit --no-ff hot-fix && [ -e hotfix ] || exit 255\n{JUDGE}"),
    );
    let fleet = Fleet::start(&lab);
    let _agent = fleet.agent("a1", "");
    for place in ["", &fleet.client] {
        lab.run(&format!("{place} -- ./repro.sh")).found(&history[9]);
    }
}

#[test]
fn the_webhook_is_retried_across_a_restart_and_a_subject_stays_text() {
    let (lab, history) = Lab::planted(8, 8);
    history.git("commit -q --amend -m '<!channel> @all'");
    let (mut fleet, port) = (Fleet::start(&lab), free_port());
    let _agent = fleet.agent("a1", "");
    let test = lab.test(&format!("{JUDGE} || exit 255"));
    lab.run(&format!(
        "{} --webhook http://127.0.0.1:{port}/hook --notify 'echo $BISECT_STATE >>{}' {test}",
        fleet.client,
        lab.at("told")
    ))
    .halted("exit-code");
    wait_until("the notification", || !read(lab.at("told")).is_empty());
    fleet.coordinator = None;
    let receiver = Server::start(port, |number, _| {
        (if number == 0 { "503 -" } else { "200 -" }, String::new())
    });
    fleet.restart();
    let body = |number: usize| {
        wait_until("a post", || receiver.requests().len() > number);
        receiver.requests()[number].body.clone()
    };
    assert_eq!([&body(0)["state"], &body(1)["state"]], ["halted", "halted"]);
    fleet.ask("mark bad");
    assert_eq!(body(2)["state"], "found", "{}", body(2));
    assert!(
        body(2)["text"]
            .as_str()
            .unwrap()
            .ends_with("&lt;!channel&gt; @\u{200b}all")
    );
    wait_until("the second notification", || {
        read(lab.at("told")).ends_with("halted\nfound\n")
    });
}

#[test]
fn an_agent_that_cannot_build_makes_no_commit_untestable() {
    let (lab, history) = Lab::planted(40, 13);
    let fleet = Fleet::start(&lab);
    let _agents = [fleet.agent("broken", "--slots 2"), fleet.agent("sound", "")];
    for split in ["", "--artifact state"] {
        let tries = lab.write("tries", "");
        let build = format!("[ $BISECT_WORKER = sound ] || {{ echo >>{tries}; no-such-compiler; }}");
        let flags = format!("{} {split} --build '{build}' --test '{JUDGE}'", fleet.client);
        let result = lab.run(&flags).found(&history[13]);
        history.assert_verdicts(&result, 13);
        assert_ne!(read(&tries), "", "the broken agent was given no build");
    }
}

#[test]
fn a_clone_of_another_name_borrows_no_artifact_that_would_land_beside_its_checkout() {
    let (lab, history) = Lab::planted(16, 9);
    let fleet = Fleet::start(&lab);
    let _agent = fleet.agent("a1", "");
    sh(&lab.root, "git clone -q repo other");
    for clone in ["repo", "other"] {
        lab.run(&format!(
            "{} --repo {} {BUILD_ARTIFACT} {}",
            fleet.client,
            lab.at(clone),
            lab.test(JUDGE_ARTIFACT)
        ))
        .found(&history[9]);
    }
}

#[test]
fn an_agent_ends_what_its_killed_self_left_running() {
    let (lab, _) = Lab::planted(4, 2);
    let fleet = Fleet::start(&lab);
    let agent = fleet.agent("a1", "");
    fleet.detach(
        &lab.test("mkdir $LAB/once || exit 255; setsid sh -c \"echo \\$\\$ >$LAB/stray; exec sleep 300\" & wait"),
    );
    wait_until("the stray", || read(lab.at("stray")).ends_with('\n'));
    let stray = read(lab.at("stray")).trim().to_owned();
    drop(agent);
    assert!(is_alive(&stray));
    let _agent = fleet.agent("a1", "");
    wait_until("its end", || !is_alive(&stray));
}

#[test]
fn a_commit_that_kills_its_agent_is_asked_about_and_a_stopped_agent_does_not_count() {
    for (signal, is_announced) in [("KILL", false), ("TERM", true)] {
        let (lab, history) = Lab::planted(8, 4);
        let fleet = Fleet::start(&lab);
        let strike = format!("[ $(grep -c $BISECT_COMMIT $LAB/runs) -gt 4 ] || {{ kill -{signal} $PPID; sleep 30; }}");
        let test = lab.test(&format!("[ $BISECT_COMMIT != {} ] || {strike}; {JUDGE}", history[3]));
        let mut run = lab.start_run(&format!("{} --deterministic {test}", fleet.client));
        let mut agent = fleet.agent_with("hub/agent.token", "a1", "--slots 1");
        wait_until("the bisect to end", || {
            if agent.child.try_wait().unwrap().is_some() {
                agent = fleet.agent_with("hub/agent.token", "a1", "--slots 1");
            }
            run.child.try_wait().unwrap().is_some()
        });
        if is_announced {
            run.wait().found(&history[4]);
        } else {
            assert_eq!(run.wait().halted("commit-kills-agents")["commit"], history[3]);
            assert_eq!(lab.runs_at(&history[3]), 3);
        }
    }
}

/// Passes one connection on to `server`, with uploads at 100 kB/s. Returns its own address.
fn slow_link(server: &str) -> String {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, mut far) = (listener.local_addr().unwrap(), TcpStream::connect(server).unwrap());
    std::thread::spawn(move || {
        let (mut near, _) = listener.accept().unwrap();
        let (mut from, mut to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        let mut buffer = [0; 10_000];
        while let Ok(size @ 1..) = near.read(&mut buffer)
            && far.write_all(&buffer[..size]).is_ok()
        {
            std::thread::sleep(std::time::Duration::from_micros(10 * size as u64));
        }
    });
    address.to_string()
}

#[test]
fn a_slow_upload_is_not_taken_for_a_dead_link() {
    let (lab, _) = Lab::planted(4, 2);
    let fleet = Fleet::start(&lab);
    lab.write(
        "repo/data",
        Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(5_000_000)),
    );
    let client = fleet.client.replace(&fleet.address, &slow_link(&fleet.address));
    lab.run(&format!("{client} --detach --carry data --test true")).exits(0);
}

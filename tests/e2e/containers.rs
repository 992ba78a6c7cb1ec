//! A coordinator, two agents and two rigs, each in a container of its own on a private network.

use std::sync::{PoisonError, RwLockReadGuard};

use crate::support::docker::{NETWORKS, build_images};
use crate::support::fleet::JUDGE_ARTIFACT;
use crate::support::history::{BUG, History, Plan};
use crate::support::job::Job;
use crate::support::json::{list, probes, text};
use crate::support::lab::{BINARY, Lab};
use crate::support::shell::{quoted, read, sh, wait_until};

const SLOW_BUILD: &str =
    "--artifact out --build 'rm -rf out; mkdir out; cp * out 2>/dev/null; echo $BISECT_COMMIT >out/rev; sleep 0.5'";
const MEMBERS: [&str; 7] = ["cramped", "hub", "builder", "bench", "rig1", "rig2", "desk"];

struct Site {
    lab: Lab,
    network: String,
    _turn: RwLockReadGuard<'static, ()>,
}

impl Site {
    fn new(plan: Plan) -> (Self, History) {
        let (_turn, (lab, history)) = (NETWORKS.read().unwrap_or_else(PoisonError::into_inner), Lab::of(plan));
        build_images(&lab);
        let (site, home) = (
            Self {
                network: format!("polysect-test-{:08x}", fastrand::u32(..)),
                lab,
                _turn,
            },
            history.path.with_file_name("ssh"),
        );
        let (lab, home) = (&site.lab, home.display());
        lab.write(
            "ssh/server",
            format!(
                "HostKey {home}/host\nAuthorizedKeysFile {home}/user.pub\nStrictModes no\nUsePAM no\nPidFile none\n"
            ),
        );
        lab.write(
            "ssh/config",
            format!("IdentityFile {home}/user\nUserKnownHostsFile {home}/known\nStrictHostKeyChecking accept-new\n"),
        );
        lab.write(
            "www/cgi-bin/hook",
            format!(
                "#!/bin/sh\n{{ head -c $CONTENT_LENGTH; echo; }} >>{}\nprintf 'Status: 200 OK\\r\\n\\r\\n'\n",
                lab.at("posted")
            ),
        );
        sh(
            &lab.root,
            &format!(
                "for key in host user; do ssh-keygen -q -t ed25519 -N '' -f ssh/$key; done; docker network create --internal {}",
                site.network
            ),
        );

        let agent = format!(
            "{BINARY} agent --coordinator hub:7311 --token-file {} --state-dir /state",
            lab.at("hub/agent.token")
        );
        site.add(
            "hub",
            "polysect-test-host",
            &format!(
                "{BINARY} coordinator --listen 0.0.0.0:7311 --state-dir {}",
                lab.at("hub")
            ),
        );
        wait_until("the tokens", || lab.root.join("hub/agent.token").exists());
        site.add("rig1", "--restart always polysect-test-rig", "boot");
        site.add("rig2", "--restart always polysect-test-rig", "boot");
        site.add("builder", "polysect-test-host", &format!("{agent} --slots 2"));
        site.add(
            "bench",
            "polysect-test-host",
            &format!("{agent} --label gpu --ssh-config {home}/config --ssh rig1 --ssh rig2"),
        );
        site.add(
            "desk",
            "polysect-test-host",
            &format!("httpd -f -p 80 -h {}", lab.at("www")),
        );
        wait_until("both agents", || {
            site.client("workers").wait().json().as_array().unwrap().len() == 4
        });
        (site, history)
    }

    fn add(&self, name: &str, image: &str, command: &str) {
        let (network, root) = (&self.network, self.lab.root.display());
        let place = format!("--name {network}-{name} --hostname {name} --network {network} --network-alias {name}");
        sh(
            &self.lab.root,
            &format!("docker run -d {place} -v {root}:{root} -e LAB={root} {image} {command}"),
        );
    }

    fn docker(&self, verb: &str, name: &str) {
        sh(&self.lab.root, &format!("docker {verb} {}-{name}", self.network));
    }

    fn client(&self, words: &str) -> Job {
        let fleet = format!(
            "--json --coordinator hub:7311 --token-file {} --state-dir /state",
            self.lab.at("hub/admin.token")
        );
        self.lab.spawn(&format!(
            "docker exec -w {} {}-desk {BINARY} {words} {fleet}",
            self.lab.at("repo"),
            self.network
        ))
    }

    fn run(&self, flags: &str, test: &str) -> Job {
        self.lab.forget_runs();
        self.client(&format!(
            "run --good good --test-on gpu {flags} {}",
            self.lab.test(test)
        ))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let names = MEMBERS.map(|name| format!("{}-{name}", self.network)).join(" ");
        self.lab
            .spawn(&format!("docker rm -f {names}; docker network rm {}", self.network))
            .wait();
    }
}

#[test]
#[ignore = "needs Docker"]
fn the_culprit_is_right_through_a_partition_a_freeze_a_kill_and_a_restart() {
    let (site, history) = Site::new(Plan::new().line(100, &[(37, BUG)]));
    let network = &site.network;
    let finish = |job: Job| history.assert_verdicts(&job.wait().found(&history[37]), 37);
    // Each has a build of its own, so that none is reused. The third test waits until the trouble has been made.
    let start = |round: &str| {
        let test =
            format!("[ $(wc -l <$LAB/runs) -ge 3 ] && until [ -e $LAB/{round} ]; do sleep 0.1; done; {JUDGE_ARTIFACT}");
        let job = site.run(
            &format!("--setup ': {round}' {SLOW_BUILD} --webhook http://desk/cgi-bin/hook"),
            &test,
        );
        wait_until("three tests", || site.lab.runs().len() >= 3);
        job
    };
    let is_offline = |name: &str| {
        site.client("workers")
            .wait()
            .json()
            .as_array()
            .unwrap()
            .iter()
            .any(|worker| worker["name"] == name && worker["state"] == "offline")
    };

    let job = start("partition");
    site.docker(&format!("network disconnect {network}"), "builder");
    site.lab.write("partition", "");
    finish(job);
    site.docker(&format!("network connect {network}"), "builder");

    let job = start("freeze");
    site.docker("pause", "bench");
    site.lab.write("freeze", "");
    wait_until("the frozen agent to be given up", || is_offline("bench"));
    site.docker("unpause", "bench");
    finish(job);
    wait_until("the other agent to be back", || !is_offline("builder"));

    let job = start("kill");
    site.docker("kill", "hub");
    site.lab.write("kill", "");
    site.docker("start", "hub");
    finish(job);

    let job = start("restart");
    site.docker("restart -t 0", &site.lab.runs()[2].1);
    wait_until("the loss to be noticed", || job.stderr().contains("the rig went away"));
    site.lab.write("restart", "");
    finish(job);

    wait_until("four posts", || {
        read(site.lab.at("posted"))
            .lines()
            .filter(|body| body.contains(&format!("\"culprit\":\"{}\"", history[37])))
            .count()
            == 4
    });
}

#[test]
#[ignore = "needs Docker"]
fn rigs_install_reboot_fall_back_die_and_are_reset() {
    let (site, history) =
        Site::new(Plan::new().line(16, &[(5, ("unbootable", "x")), (11, ("unbootable", "")), (13, BUG)]));
    // In a rig's container, ending the first process is a reboot.
    let life = "--install 'rm -rf /boot/next; cp -r out /boot/next' --reboot --reboot-with 'kill 1' --rig-runs 'cmp out/rev /boot/running/rev'";
    let test = "! grep -q broken /boot/running/state";
    let result = site
        .run(&format!("{SLOW_BUILD} {life} --deterministic"), test)
        .wait()
        .found(&history[13]);
    let mut skipped = list(&result["probes"])
        .iter()
        .filter(|probe| probe["verdict"] == "skip");
    assert!(
        skipped.all(|probe| text(&probe["reason"]).contains("--rig-runs")),
        "{result}"
    );
    // A search may avoid the unbootable commits, or cancel its look at one, so one is asked for by name.
    let check = format!(
        "check {} --test-on gpu {SLOW_BUILD} {life} {}",
        history[7],
        site.lab.test(test)
    );
    let result = site.client(&check).wait().says("--rig-runs exited with 1").json();
    assert_eq!(result["probes"][0]["verdict"], "skip", "{result}");
    assert!(!site.lab.tested(&history).iter().any(|at| (5..11).contains(at)));

    let reset = format!(
        "{SLOW_BUILD} --deterministic --rig-reset {}",
        quoted(&format!(
            "rm -v {}-$BISECT_WORKER >>{}",
            site.lab.at("dead"),
            site.lab.at("resets")
        ))
    );
    for rig in ["rig1", "rig2"] {
        site.lab.write(&format!("dead-{rig}"), "");
        site.docker("restart -t 0", rig);
    }
    site.run(&reset, JUDGE_ARTIFACT).wait().found(&history[13]);
    assert_eq!(read(site.lab.at("resets")).lines().count(), 2);

    let deadly = format!(
        "[ $BISECT_COMMIT = {} ] && touch $LAB/dead-$BISECT_WORKER && kill 1 && sleep 60; {JUDGE_ARTIFACT}",
        history[12]
    );
    assert_eq!(
        site.run(&reset, &deadly).wait().halted("commit-kills-rigs")["commit"],
        history[12]
    );
    assert_eq!(site.lab.runs_at(&history[12]), 2);
    site.client("mark good").wait().exits(0);
    site.client("resume").wait().found(&history[13]);
}

#[test]
#[ignore = "needs Docker"]
fn a_full_disk_is_no_verdict() {
    let (site, history) = Site::new(Plan::new().line(20, &[(7, BUG)]));
    let agent = format!(
        "{BINARY} agent --coordinator hub:7311 --token-file {} --state-dir /state",
        site.lab.at("hub/agent.token")
    );
    site.add("cramped", "--tmpfs /state:size=8m,exec polysect-test-host", &agent);
    site.client("workers drain builder").wait().exits(0);
    site.client("workers drain bench").wait().exits(0);
    let job =
        site.client("run --good good --test 'head -c 20000000 /dev/zero >large && rm large && ! grep broken state'");
    wait_until("the fault", || job.stderr().contains("Waiting: cramped"));
    site.client("workers restore builder").wait().exits(0);
    let result = job.wait().found(&history[7]);
    assert!(probes(&result).iter().all(|probe| probe["worker"] == "builder"));
}

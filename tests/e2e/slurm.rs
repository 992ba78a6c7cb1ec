//! The pools of `deploy/slurm`, on a real Slurm of one node.

use std::net::ToSocketAddrs;

use crate::support::cluster::{command_lines, localize_pools, spy_on};
use crate::support::fleet::{BUILD_ARTIFACT, JUDGE_ARTIFACT};
use crate::support::job::{Ended, Job, wait_for_port};
use crate::support::lab::{BINARY, DEPLOY, Lab, binaries};
use crate::support::shell::{free_port, read, sh, wait_until};

struct Slurm<'a> {
    lab: &'a Lab,
    /// Goes before every command, so that none looks for another cluster.
    exports: String,
    daemons: Vec<Job>,
}

impl<'a> Slurm<'a> {
    fn start(lab: &'a Lab) -> Self {
        let [host, user] = ["hostname -s", "id -un"].map(|line| sh(&lab.root, line).trim().to_owned());
        // The daemons listen on the address of this machine's name.
        let address = (host.as_str(), 0)
            .to_socket_addrs()
            .unwrap()
            .find(|found| found.is_ipv4())
            .unwrap()
            .ip();
        assert_eq!(
            address.to_string(),
            "127.0.0.1",
            "this test needs {host} to resolve to 127.0.0.1"
        );
        let (home, ports) = (lab.at("slurm"), [free_port(), free_port()]);
        let settings = format!(
            "ClusterName=test
             SlurmctldHost={host}(127.0.0.1)
             SlurmctldPort={}
             SlurmdPort={}
             SlurmUser={user}
             SlurmdUser={user}
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
             AuthInfo=socket={home}/munge.sock
             StateSaveLocation={home}/state
             SlurmdSpoolDir={home}/spool
             SlurmctldPidFile={home}/slurmctld.pid
             SlurmdPidFile={home}/slurmd.pid
             SlurmctldLogFile={home}/slurmctld.log
             SlurmdLogFile={home}/slurmd.log
             MailProg=/bin/true
             MessageTimeout=60
             ProctrackType=proctrack/linuxproc
             SelectType=select/cons_tres
             SelectTypeParameters=CR_CPU_Memory
             SchedulerParameters=batch_sched_delay=0,sched_interval=1
             SlurmdParameters=config_overrides
             GresTypes=gpu
             NodeName={host} NodeAddr=127.0.0.1 CPUs=64 RealMemory=256000 Gres=gpu:1
             PartitionName=all Nodes=ALL Default=YES\n",
            ports[0], ports[1]
        );
        // Slurm wants a device for each GPU, and only looks up its number.
        lab.write("slurm/gres.conf", "Name=gpu File=/dev/zero\n");
        spy_on(lab, "sbatch");
        let exports = format!(
            "export SLURM_CONF={} PATH={}:{}:$PATH:/usr/sbin;",
            lab.write("slurm/slurm.conf", settings),
            lab.at("bin"),
            binaries()
        );
        let mut slurm = Self {
            lab,
            exports,
            daemons: Vec::new(),
        };

        slurm
            .call(&format!(
                "mkdir {home}/state {home}/spool && mungekey --create --keyfile {home}/munge.key"
            ))
            .exits(0);
        let files = ["key", "log", "pid", "seed"]
            .map(|name| format!("--{name}-file {home}/munge.{name}"))
            .join(" ");
        // It would refuse a folder that other users cannot enter.
        slurm.daemons.push(slurm.spawn(&format!(
            "exec munged --foreground --force --socket {home}/munge.sock {files}"
        )));
        wait_until("munged", || lab.root.join("slurm/munge.sock").exists());
        for (program, port) in ["slurmctld", "slurmd"].into_iter().zip(ports) {
            let mut daemon = slurm.spawn(&format!("exec {program} -D"));
            wait_for_port(&mut daemon, port);
            slurm.daemons.push(daemon);
        }
        wait_until("the node", || {
            slurm.call("sinfo --noheader --format=%t").stdout.trim() == "idle"
        });
        slurm
    }

    fn spawn(&self, line: &str) -> Job {
        self.lab.spawn(&format!("{} {line}", self.exports))
    }

    fn call(&self, line: &str) -> Ended {
        self.spawn(line).wait()
    }
}

impl Drop for Slurm<'_> {
    /// Jobs would outlive the daemons.
    fn drop(&mut self) {
        if self.daemons.len() == 3 {
            self.call("scancel --partition=all; for try in $(seq 60); do squeue -h | grep . || break; sleep 1; done");
        }
        if std::thread::panicking() {
            eprint!("{}", self.call("tail -n 20 ../*.log ../job-*.err").stdout);
        }
    }
}

#[test]
#[ignore = "needs Slurm and munge"]
fn slurm_launches_agents_and_a_cancelled_job_is_no_verdict() {
    let (lab, history) = Lab::planted(16, 11);
    let (slurm, port) = (Slurm::start(&lab), free_port());
    sh(&lab.root, &format!("mkdir scratch && cp -r {DEPLOY}/slurm pools"));
    localize_pools(&lab.at("pools/pools.toml"), port);
    let mut coordinator = slurm.spawn(&format!(
        "SITE_KEY=secret JOB_LOG={} TMPDIR={} \
         exec {BINARY} coordinator --listen 127.0.0.1:{port} --state-dir {} --pools {}",
        lab.at("%x.log"),
        lab.at("scratch"),
        lab.at("hub"),
        lab.at("pools/pools.toml")
    ));
    wait_for_port(&mut coordinator, port);
    wait_until("the tokens", || lab.root.join("hub/admin.token").exists());

    // The first test of a good commit waits to be cancelled, and then fails as a test with a handler would.
    let test = lab.test(&format!(
        "[ \"$CUDA_VISIBLE_DEVICES,$SITE_KEY\" = 0, ] || exit 255
         if grep -q fine out/state && mkdir $LAB/first; then
             trap 'exit 1' TERM; echo $BISECT_WORKER >$LAB/doomed; sleep 600 & wait; exit 1
         fi
         {JUDGE_ARTIFACT}"
    ));
    let client = format!(
        "--coordinator 127.0.0.1:{port} --token-file {}",
        lab.at("hub/admin.token")
    );
    let mut job = lab.start_run(&format!(
        "{client} --deterministic --build-on cpu --test-on gpu {BUILD_ARTIFACT} {test}"
    ));
    wait_until("the test that waits", || {
        assert!(job.child.try_wait().unwrap().is_none(), "{}", job.stderr());
        read(lab.at("doomed")).ends_with('\n')
    });
    let doomed = read(lab.at("doomed")).trim().to_owned();
    let script = |name: &str| slurm.call(&format!("POLYSECT_NAME={doomed} ../pools/{name}.sh"));
    script("alive").exits(0);

    let shown = slurm
        .call("scontrol --details show job")
        .exits(0)
        .says("Requeue=0")
        .says("TimeLimit=01:00:00")
        .stdout;
    // A builder may be leaving just now, but the doomed agent's token is there.
    let tokens = slurm.call("cat ../scratch/*/token").stdout;
    assert!(!tokens.trim().is_empty());
    let public = shown + &command_lines(&lab);
    assert!(public.contains("sbatch --parsable") && tokens.lines().all(|token| !public.contains(token)));

    slurm.call(&format!("scancel --name={doomed}")).exits(0);
    history.assert_verdicts(&job.wait().found(&history[11]), 11);
    wait_until("an empty queue", || {
        slurm.call("sleep 0.3; squeue --noheader").exits(0).stdout.is_empty()
    });
    assert_eq!(sh(&lab.root, "ls -A scratch"), "");
    script("alive").exits(1);
    script("cancel").exits(0);
}

#[test]
fn the_scripts_follow_slurms_variables_to_another_controller_and_cluster() {
    let lab = Lab::new();
    lab.write("bin/sbatch", "#!/bin/sh\necho \"$SLURM_CONF_SERVER $SLURM_CLUSTERS\"\n");
    lab.write("bin/squeue", "#!/bin/sh\nprintf \"CLUSTER: $SLURM_CLUSTERS\\n$JOBS\"\n");
    let call = |variables: &str, script: &str| {
        let agent = "POLYSECT_NAME=a POLYSECT_COORDINATOR=hub:1 POLYSECT_SLOTS=1 POLYSECT_IDLE_EXIT=1m";
        let token = format!(
            "POLYSECT_PREEMPTIBLE=true POLYSECT_TOKEN_FILE={}",
            lab.write("token", "x")
        );
        let site = format!(
            "PATH={}:$PATH SLURM_CONF_SERVER=head SLURM_CLUSTERS=gpus",
            lab.at("bin")
        );
        lab.spawn(&format!(
            "{agent} {token} {site} {variables} {DEPLOY}/slurm/{script}.sh"
        ))
        .wait()
    };
    call("", "launch").exits(0).says("head gpus");
    call("JOBS=17", "alive").exits(0);
    call("JOBS=", "alive").exits(1);
}

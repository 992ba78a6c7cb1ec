//! A coordinator and its agents, each a process of its own.

use std::net::TcpStream;

use serde_json::Value;

use super::job::Job;
use super::lab::Lab;
use super::shell::{free_port, quoted, sh, wait_until};

pub const BUILD_ARTIFACT: &str =
    "--artifact out --build 'mkdir -p out && cp state out/ && echo $BISECT_COMMIT >out/rev'";
pub const JUDGE_ARTIFACT: &str = "[ \"$(cat out/rev)\" = $BISECT_COMMIT ] || exit 255; ! grep -q broken out/state";

pub struct Fleet<'a> {
    lab: &'a Lab,
    pub address: String,
    /// The flags of a client.
    pub client: String,
    /// The flags of the coordinator, from its next start on.
    pub flags: String,
    pub coordinator: Option<Job>,
}

impl<'a> Fleet<'a> {
    pub fn start(lab: &'a Lab) -> Self {
        Self::with(lab, "")
    }

    pub fn with(lab: &'a Lab, flags: &str) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let client = format!("--coordinator {address} --token-file {}", lab.at("hub/admin.token"));
        let mut fleet = Self {
            lab,
            address,
            client,
            flags: flags.to_owned(),
            coordinator: None,
        };
        fleet.restart();
        fleet
    }

    pub fn restart(&mut self) {
        self.coordinator = None;
        let job = self.lab.start(&format!(
            "coordinator --listen {} --state-dir {} {}",
            self.address,
            self.lab.at("hub"),
            self.flags
        ));
        wait_until("the coordinator", || {
            job.stderr().contains("listening") && TcpStream::connect(&self.address).is_ok()
        });
        self.coordinator = Some(job);
    }

    pub fn agent_with(&self, token: &str, name: &str, flags: &str) -> Job {
        self.lab.start(&format!(
            "agent --coordinator {} --token-file {} --state-dir {} --name {name} {flags}",
            self.address,
            self.lab.at(token),
            self.lab.at(name)
        ))
    }

    pub fn agent(&self, name: &str, flags: &str) -> Job {
        let job = self.agent_with("hub/agent.token", name, flags);
        wait_until("the agent", || job.stderr().contains("connected to the coordinator as"));
        job
    }

    pub fn ask(&self, words: &str) -> Value {
        self.lab
            .call(&format!("{words} --json {}", self.client))
            .exits(0)
            .json()
    }

    /// Returns the bisect's id.
    pub fn detach(&self, flags: &str) -> String {
        self.lab
            .run(&format!("{} --detach {flags}", self.client))
            .exits(0)
            .json()["id"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}

/// Bisects the repository at `location` locally, and on a fleet.
pub fn bisect_both_ways(lab: &Lab, location: &str, flags: &str, culprit: &str) {
    // Otherwise an earlier call's uploads would hide what this one leaves out.
    sh(&lab.root, "rm -rf hub a1");
    let fleet = Fleet::start(lab);
    let _agent = fleet.agent("a1", "--slots 2");
    for place in ["-j 2", &fleet.client] {
        lab.call(&format!(
            "run --json --deterministic --repo {} {place} {flags}",
            quoted(location)
        ))
        .found(culprit);
    }
}

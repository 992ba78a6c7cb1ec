//! Reads the file of `coordinator --pools`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use polysect_coordinator::Pool;
use polysect_repo::user::location::host_name;
use serde::Deserialize;

use crate::{user_file, values};

const USUAL_IDLE: Duration = Duration::from_secs(120);
const USUAL_START_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    coordinator: Option<String>,
    pools: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    launch: String,
    cancel: String,
    #[serde(default)]
    alive: String,
    #[serde(default, deserialize_with = "values::list")]
    labels: Vec<String>,
    max: u32,
    slots: Option<u32>,
    #[serde(default, deserialize_with = "values::time_text")]
    idle: Option<String>,
    #[serde(default, deserialize_with = "values::time_text")]
    start_timeout: Option<String>,
}

pub fn read(path: &Path, listening_on: SocketAddr) -> Result<Vec<Pool>> {
    let text = user_file::read_text("the pools", path)?;
    let file: File = toml::from_str(&text).map_err(|error| user_file::mistake(path, error))?;

    let coordinator = file.coordinator.unwrap_or_else(|| address_for_agents(listening_on));
    if !is_host_and_port(&coordinator) {
        let why = format!("coordinator: `{coordinator}` is not of the form HOST:PORT");
        return Err(user_file::mistake(path, why));
    }
    let to_pool = |(name, entry): (String, Entry)| {
        let pool = entry.into_pool(&name, &coordinator, path);
        pool.map_err(|why| user_file::mistake(path, format!("pool `{name}`: {why}")))
    };
    file.pools.into_iter().map(to_pool).collect()
}

fn address_for_agents(listening_on: SocketAddr) -> String {
    if listening_on.ip().is_unspecified() {
        format!("{}:{}", host_name(), listening_on.port())
    } else {
        listening_on.to_string()
    }
}

fn is_host_and_port(address: &str) -> bool {
    let parts = address.rsplit_once(':');
    parts.is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
}

/// A pool's name starts the names of its jobs, for which Kubernetes has the strictest rule.
fn is_valid_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    name.starts_with(|c: char| c.is_ascii_lowercase()) && name.len() <= 40 && name.chars().all(is_allowed)
}

impl Entry {
    fn check(&self, name: &str) -> Result<(), &'static str> {
        let is_bad_label = |label: &String| label.is_empty() || label.contains([',', '\0']);
        if !is_valid_name(name) {
            Err("a name is up to 40 small letters, digits and dashes, and starts with a letter")
        } else if self.launch.trim().is_empty() || self.cancel.trim().is_empty() {
            Err("launch and cancel must each be a shell line")
        } else if self.labels.iter().any(is_bad_label) {
            Err("a label is one word with no comma; write several as [\"a\", \"b\"]")
        } else if self.slots == Some(0) {
            Err("slots must be at least 1; max = 0 turns a pool off")
        } else {
            Ok(())
        }
    }

    fn into_pool(self, name: &str, coordinator: &str, file: &Path) -> Result<Pool, String> {
        self.check(name)?;
        let time = |text: Option<String>, usual| text.as_deref().map_or(Ok(usual), values::time);
        Ok(Pool {
            name: name.to_owned(),
            idle: time(self.idle, USUAL_IDLE)?,
            start_timeout: time(self.start_timeout, USUAL_START_TIMEOUT)?,
            launch: self.launch,
            cancel: self.cancel,
            alive: self.alive,
            labels: self.labels,
            max: self.max,
            slots: self.slots.unwrap_or(1),
            folder: file.with_file_name(""),
            coordinator: coordinator.to_owned(),
        })
    }
}

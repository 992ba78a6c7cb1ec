//! Reading the file of `coordinator --pools`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use polysect_coordinator::Pool;
use serde::Deserialize;

use crate::error::usage;
use crate::{settings, values};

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
    #[serde(default, deserialize_with = "values::text")]
    idle: Option<String>,
    #[serde(default, deserialize_with = "values::text")]
    start_timeout: Option<String>,
}

/// `own` is where the coordinator listens.
pub fn read(path: &Path, own: SocketAddr) -> Result<Vec<Pool>> {
    let wrong = |why: String| usage(format!("{}: {}", path.display(), why.trim_end()));
    let text = String::from_utf8(settings::read("the pools", path)?)
        .map_err(|_| wrong("it is not in UTF-8; save it so".to_owned()))?;
    let file: File = toml::from_str(&text).map_err(|error| wrong(error.to_string()))?;
    let named = || {
        format!(
            "{}:{}",
            nix::unistd::gethostname().unwrap_or_default().to_string_lossy(),
            own.port()
        )
    };
    let coordinator = file.coordinator.unwrap_or_else(|| {
        if own.ip().is_unspecified() {
            named()
        } else {
            own.to_string()
        }
    });
    if coordinator
        .rsplit_once(':')
        .is_none_or(|(host, port)| host.is_empty() || port.parse::<u16>().is_err())
    {
        return Err(wrong(format!(
            "coordinator: `{coordinator}` is not of the form HOST:PORT"
        )));
    }
    let pool = |(name, entry): (String, Entry)| {
        let wrong = |why: &str| wrong(format!("pool `{name}`: {why}"));
        let time = |text: &Option<String>, usual: u64| {
            text.as_deref()
                .map_or(Ok(Duration::from_secs(usual)), values::time)
                .map_err(|why| wrong(&why))
        };
        // It starts the names of jobs, for which Kubernetes has the strictest rule.
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if !name.starts_with(|c: char| c.is_ascii_lowercase()) || name.len() > 40 || !name.chars().all(is_plain) {
            return Err(wrong(
                "a name is up to 40 small letters, digits and dashes, and starts with a letter",
            ));
        } else if entry.launch.trim().is_empty() || entry.cancel.trim().is_empty() {
            return Err(wrong("launch and cancel must each be a shell line"));
        } else if entry
            .labels
            .iter()
            .any(|label| label.is_empty() || label.contains([',', '\0']))
        {
            return Err(wrong(
                "a label is one word with no comma; write several as [\"a\", \"b\"]",
            ));
        } else if entry.slots == Some(0) {
            return Err(wrong("slots must be at least 1; max = 0 turns a pool off"));
        }
        Ok(Pool {
            idle: time(&entry.idle, 120)?,
            start_timeout: time(&entry.start_timeout, 3600)?,
            launch: entry.launch,
            cancel: entry.cancel,
            alive: entry.alive,
            labels: entry.labels,
            max: entry.max,
            slots: entry.slots.unwrap_or(1),
            folder: path.with_file_name(""),
            coordinator: coordinator.clone(),
            name,
        })
    };
    file.pools.into_iter().map(pool).collect()
}

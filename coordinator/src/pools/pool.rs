//! A pool's settings, and the commands that follow from them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::command::Command;

/// How long an agent that was connected may stay away, if nothing says that it is gone.
pub const LONGEST_ABSENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Pool {
    pub name: String,
    /// Shell lines. `alive` may be empty.
    pub launch: String,
    pub cancel: String,
    pub alive: String,
    /// Where they run.
    pub folder: PathBuf,
    /// The address that agents connect to.
    pub coordinator: String,
    pub labels: Vec<String>,
    pub max: u32,
    pub slots: u32,
    pub idle: Duration,
    pub start_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Launch,
    Alive,
    Cancel,
}

impl Pool {
    pub(super) fn command(&self, verb: Verb, token_file: &Path) -> Command {
        let line = match verb {
            Verb::Launch => &self.launch,
            Verb::Alive => &self.alive,
            Verb::Cancel => &self.cancel,
        };
        // We cancel an idle agent sooner. This is for when we are gone.
        let idle_exit = 2 * self.idle + LONGEST_ABSENCE;
        let mut variables = vec![
            ("POLYSECT_COORDINATOR", self.coordinator.clone()),
            ("POLYSECT_TOKEN_FILE", token_file.to_string_lossy().into_owned()),
            ("POLYSECT_SLOTS", self.slots.to_string()),
            ("POLYSECT_IDLE_EXIT", format!("{}s", idle_exit.as_secs())),
            ("POLYSECT_PREEMPTIBLE", "true".to_owned()),
        ];
        if !self.labels.is_empty() {
            variables.push(("POLYSECT_LABEL", self.labels.join(",")));
        }
        Command {
            line: line.clone(),
            folder: self.folder.clone(),
            variables,
        }
    }
}

//! What the shell keeps beside each bisect that the engine has loaded.

use std::fs::File;

use polysect_engine::{StateKind, Time, Turn};
use polysect_repo::commits::Commits;
use polysect_store::mirror::Mirror;

pub struct Loaded {
    pub mirror: Mirror,
    pub commits: Commits,
    /// Keeps other local runs from the bisect.
    pub lock: Option<File>,
    /// What the journal's status is of. None until this process has saved one.
    pub saved: Option<Saved>,
    /// Since when nothing has been left to do for it.
    pub idle_since: Option<Time>,
    /// What the pools are doing about its waiting.
    pub pool_note: String,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Saved {
    pub state: StateKind,
    /// None while it runs. Saving after each event would cost too much, and the events are stored anyway.
    pub turns: Option<Turn>,
}

impl Loaded {
    pub fn new(mirror: Mirror, commits: Commits, lock: Option<File>) -> Self {
        Self {
            mirror,
            commits,
            lock,
            saved: None,
            idle_since: None,
            pool_note: String::new(),
        }
    }
}

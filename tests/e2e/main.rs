//! End-to-end tests of the real binary, with real git, SQLite, sshd and rsync.

mod containers;
mod fleet;
mod history;
mod lab;
mod patches;
mod people;
mod repositories;
mod rigs;
mod search;
mod settings;
mod steps;
mod trust;

//! End-to-end tests of the real binary, with real git, SQLite, sshd and rsync.

mod advice;
mod browser;
mod containers;
mod dashboard;
mod deploy;
mod fleet;
mod history;
mod http;
mod kubernetes;
mod lab;
mod learning;
mod models;
mod operating;
mod patches;
mod people;
mod pictures;
mod pools;
mod report;
mod repositories;
mod rigs;
mod search;
mod settings;
mod slurm;
mod steps;
mod trust;

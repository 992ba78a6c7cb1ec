//! End-to-end tests of the real binary, with real git, SQLite, sshd and rsync.

mod support;

mod advice;
mod below;
mod builds;
mod containers;
mod dashboard;
mod deploy;
mod fleet;
mod git_folder;
mod guards;
mod in_place;
mod kubernetes;
mod learning;
mod models;
mod night;
mod operating;
mod output;
mod patches;
mod people;
mod pictures;
mod pools;
mod ready_made;
mod replay;
mod report;
mod repositories;
mod rigs;
mod search;
mod settings;
mod slurm;
mod small_rigs;
mod steps;
mod submodules;
mod suites;
mod surroundings;
mod trust;

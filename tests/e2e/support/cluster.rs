//! What the tests of Slurm and Kubernetes share.

use std::fs;

use super::lab::Lab;
use super::shell::{read, sh};

/// Makes shipped pools launch few agents, which dial `port` and soon leave. Their commands stay as they are.
pub fn localize_pools(path: &str, port: u16) {
    let mut file: toml::Table = read(path).parse().unwrap();
    file.insert("coordinator".into(), format!("127.0.0.1:{port}").into());
    for (_, pool) in file["pools"].as_table_mut().unwrap().iter_mut() {
        (pool["max"], pool["idle"]) = (2.into(), "3s".into());
    }
    fs::write(path, file.to_string()).unwrap();
}

/// Puts a `program` into the lab's `bin` that logs its arguments in `calls` and then runs the real one.
pub fn spy_on(lab: &Lab, program: &str) {
    let real = sh(
        &lab.root,
        &format!("command -v {program} || {{ echo 'is not installed' >&2; false; }}"),
    );
    let script = format!(
        "#!/bin/sh\necho {program} \"$@\" >>{}\nexec {} \"$@\"\n",
        lab.at("calls"),
        real.trim()
    );
    lab.write(&format!("bin/{program}"), script);
}

/// The arguments of every running process, and of every call of a program that is spied on.
pub fn command_lines(lab: &Lab) -> String {
    let running = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| read(entry.path().join("cmdline")));
    running.chain([read(lab.at("calls"))]).collect()
}

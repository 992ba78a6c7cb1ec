//! `git polysect`: git looks for a program of this name, which hands over to the `polysect` beside it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let beside = std::env::current_exe().map(|own| own.with_file_name("polysect"));
    let program = match beside {
        Ok(path) if path.exists() => path,
        _ => "polysect".into(),
    };
    let error = Command::new(program).args(std::env::args_os().skip(1)).exec();
    eprintln!("error: polysect cannot be run: {error}; install it beside git-polysect");
    ExitCode::FAILURE
}

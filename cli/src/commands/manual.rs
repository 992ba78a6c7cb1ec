//! `polysect completions` and `polysect man`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use polysect_client::error::usage;

pub fn completions(mut command: clap::Command, shell: clap_complete::Shell) -> Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "polysect", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn pages(command: clap::Command, folder: &Path) -> Result<()> {
    let written = write_pages(command, folder);
    written.map_err(|error| usage(format!("cannot write the man pages into {}: {error}", folder.display())))
}

fn write_pages(command: clap::Command, folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(command, folder)?;
    // `git polysect --help` opens this one.
    std::fs::copy(folder.join("polysect.1"), folder.join("git-polysect.1"))?;
    Ok(())
}

//! Builds that exist already: `--prebuilt`, `--fetch` and `--versions`.

use std::path::Path;

use anyhow::Result;
use polysect_client::error::usage;
use polysect_proto::Spec;

use crate::inputs::Inputs;
use crate::lists;
use crate::options::Options;

/// Refuses the flags that do not go together.
pub fn check(Inputs { repo, options, .. }: &Inputs) -> Result<()> {
    let checked = match &options.versions {
        Some(file) if file != Path::new(&repo.location) => {
            Err("--versions cannot change in a bisect; start a new one".to_owned())
        }
        Some(_) => check_versions(options),
        None => check_prebuilt(options).map_err(str::to_owned),
    };
    checked.map_err(usage)
}

fn is_given(line: &Option<String>) -> bool {
    line.as_ref().is_some_and(|line| !line.is_empty())
}

fn check_prebuilt(options: &Options) -> Result<(), &'static str> {
    match (options.prebuilt.is_some(), is_given(&options.fetch)) {
        (true, false) => Err("--prebuilt needs the command that gets a build; give --fetch"),
        (false, true) => Err("--fetch needs the list of what can be fetched; give --prebuilt or --versions"),
        (true, true) if options.in_place == Some(true) => {
            Err("--fetch would overwrite your own build; drop --in-place or --prebuilt")
        }
        (true, true) if options.verify_revert == Some(true) && !is_given(&options.build) => {
            Err("--verify-revert builds from source; give --build")
        }
        _ => Ok(()),
    }
}

fn check_versions(options: &Options) -> Result<(), String> {
    if is_given(&options.build) && is_given(&options.fetch) {
        return Err("with --versions, --build and --fetch do the same; give one of them".to_owned());
    }
    let about_commits = [
        ("--in-place", options.in_place == Some(true)),
        ("--prebuilt", options.prebuilt.is_some()),
        ("--patch", !options.patch.is_empty()),
        ("--pick", !options.pick.is_empty()),
        ("--path", !options.path.is_empty()),
        ("--suspect", !options.suspect.is_empty()),
        ("--llm-url", is_given(&options.llm_url)),
        ("--verify-revert", options.verify_revert == Some(true)),
    ];
    match about_commits.iter().find(|(_, is_given)| *is_given) {
        Some((flag, _)) => Err(format!("{flag} needs a repository, so it does not go with --versions")),
        None => Ok(()),
    }
}

pub fn fill_in(spec: &mut Spec, Inputs { repo, options, .. }: &Inputs) -> Result<()> {
    if let Some(file) = &options.prebuilt {
        spec.prebuilt = lists::prebuilt(file, repo)?;
    }
    let versions = repo.versions().iter().cloned();
    spec.versions = versions.map(|(version, hash)| (hash, version)).collect();
    // A version has no changes to take a repair from.
    spec.no_repair |= !spec.versions.is_empty();
    Ok(())
}

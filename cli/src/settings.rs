//! Merges the file, the environment and the flags. Flags beat the environment, which beats the file.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use config::{Config, Environment, File, FileFormat};
use polysect_client::error::usage;
use polysect_client::invocation::Invocation;
use polysect_coordinator::StateDir;
use polysect_repo::user::Repo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::options::Options;
use crate::place::Place;
use crate::user_file;

/// A known key is suggested for an unknown one if their Jaro-Winkler similarity is above this.
const SIMILAR: f64 = 0.8;

/// The current folder.
pub fn here() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| usage(format!("the current folder cannot be used: {error}")))
}

/// The state folder that was given, or the usual one.
pub fn state_dir(given: Option<PathBuf>) -> Result<StateDir> {
    let here = here()?;
    match given.or_else(usual_state_dir) {
        Some(path) => Ok(StateDir(here.join(path))),
        None => Err(usage("there is no home folder to keep state in; give --state-dir")),
    }
}

fn usual_state_dir() -> Option<PathBuf> {
    let base = match std::env::var_os("XDG_STATE_HOME").map(PathBuf::from) {
        Some(path) if path.is_absolute() => path,
        _ => std::env::home_dir()?.join(".local/state"),
    };
    Some(base.join("polysect"))
}

/// The place that the flags, the environment and the file name together.
pub fn place(flags: &Place) -> Result<Place> {
    let here = here()?;
    let variables = layer(&environment::<Place>()?.anchor(&here))?;
    let flags = layer(&flags.clone().anchor(&here))?;

    let given: Place = merge(&[&variables, &flags])?;
    let Some(config) = find_config(given.config.clone(), given.repo.as_deref().unwrap_or(".")) else {
        return Ok(given);
    };
    let from_file = layer(&read_config(&config)?.place)?;
    Ok(Place {
        config: Some(config),
        ..merge(&[&from_file, &variables, &flags])?
    })
}

/// Adds this command's flags and environment to the invocation, and merges them with the file.
pub fn options(invocation: &mut Invocation, flags: Options) -> Result<Options> {
    let here = here()?;
    let flags = flags.anchor(&here);
    // A revision that is typed again is resolved again.
    for text in flags.revisions() {
        invocation.pins.retain(|pinned, _| !text.contains(pinned));
    }
    let variables = environment::<Options>()?.anchor(&here);
    invocation.environment.extend(layer(&variables)?);
    invocation.flags.extend(layer(&flags)?);

    let named_config = invocation.config.clone().filter(|path| path.exists());
    let from_file = match find_config(named_config, &invocation.repo) {
        Some(path) => read_config(&path)?.options,
        None => Options::default(),
    };
    let mut options: Options = merge(&[&layer(&from_file)?, &invocation.environment, &invocation.flags])?;
    options.drop_empty_items();

    invocation.flags.retain(|key, _| !matches!(key, "detach" | "wait"));
    invocation.all = layer(&options.lasting())?;
    Ok(options)
}

/// The names of the flags, as they are written in a file.
fn keys<T: Args>() -> Vec<String> {
    let command = T::augment_args(clap::Command::new(""));
    command.get_arguments().map(|arg| arg.get_id().to_string()).collect()
}

/// Only the values that are set, so that the others do not hide those of a lower layer.
fn layer(values: &impl Serialize) -> Result<Table> {
    let mut table = Table::try_from(values).map_err(|error| usage(error.to_string()))?;
    table.retain(|key, value| match value {
        Value::Array(list) => !list.is_empty(),
        // These flags have no `=no` form, so false means that they were not given.
        Value::Boolean(false) => !matches!(key, "json" | "detach" | "wait"),
        _ => true,
    });
    Ok(table)
}

/// Later layers win.
fn merge<T: DeserializeOwned>(layers: &[&Table]) -> Result<T> {
    let mut config = Config::builder();
    for layer in layers {
        config = config.add_source(File::from_str(&layer.to_string(), FileFormat::Toml));
    }
    Ok(config.build()?.try_deserialize()?)
}

/// Reads only the variables for `T`'s flags. Other `POLYSECT_` variables have other uses, and are no mistake.
fn environment<T: Args + DeserializeOwned>() -> Result<T> {
    let variable = |key: String| {
        let name = format!("POLYSECT_{}", key.to_uppercase());
        let value = std::env::var(&name).ok().filter(|value| !value.is_empty())?;
        Some((name, value))
    };
    let variables = keys::<T>().into_iter().filter_map(variable).collect();
    let source = Environment::with_prefix("POLYSECT")
        .prefix_separator("_")
        .source(Some(variables));
    Config::builder()
        .add_source(source)
        .build()
        .and_then(Config::try_deserialize)
        .map_err(|error| usage(format!("a POLYSECT_ variable is wrong: {error}")))
}

/// The file that applies: the one named, or the repository's own.
fn find_config(named: Option<PathBuf>, repo: &str) -> Option<PathBuf> {
    named.or_else(|| {
        let path = Repo::find(repo).ok()?.root?.join("polysect.toml");
        path.exists().then_some(path)
    })
}

struct ConfigFile {
    place: Place,
    options: Options,
}

fn read_config(path: &Path) -> Result<ConfigFile> {
    let text = user_file::read_text("the settings", path)?;
    let invalid = |error: toml::de::Error| user_file::mistake(path, error);
    check_keys(&text.parse().map_err(invalid)?).map_err(|why| user_file::mistake(path, why))?;

    let base = path.parent().unwrap_or(Path::new("/"));
    Ok(ConfigFile {
        place: toml::from_str::<Place>(&text).map_err(invalid)?.anchor(base),
        options: toml::from_str::<Options>(&text).map_err(invalid)?.anchor(base),
    })
}

fn check_keys(table: &Table) -> Result<(), String> {
    let known = [keys::<Options>(), keys::<Place>()].concat();
    // A file cannot name another file.
    let Some(key) = table.keys().find(|key| !known.contains(key) || *key == "config") else {
        return Ok(());
    };
    let similarity = |other: &str| strsim::jaro_winkler(&key.to_lowercase(), other);
    let others = known.iter().filter(|other| *other != key);
    let hint = match others.max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
        Some(nearest) if similarity(nearest) > SIMILAR => format!("did you mean `{nearest}`?"),
        _ => "each key is a flag of `polysect run`, at the top level".to_owned(),
    };
    Err(format!("unknown key `{key}`; {hint}"))
}

//! Putting the file, the environment and the flags together. Flags beat the environment, which beats the file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use config::{Config, Environment, File, FileFormat};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::error::usage;
use crate::options::{Options, Place};
use crate::repo::Repo;

/// What the user asked for, kept with the bisect so that `resume` can work the spec out again.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub repo: String,
    pub folder: PathBuf,
    pub config: Option<PathBuf>,
    environment: Table,
    flags: Table,
    /// What those two and the file came to.
    pub all: Table,
    /// What each revision meant when it was first read: `HEAD` must not move.
    pub pins: BTreeMap<String, Vec<String>>,
    /// For each `--patch` or `--pick` as they were typed, whether it was a pick.
    pub order: Vec<bool>,
}

impl Request {
    pub fn read(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    /// Whether the setting, if there is one, is the user's own rather than the repository's.
    pub fn is_users_own(&self, key: &str, repo: &Repo) -> bool {
        let outside = |config: &PathBuf| {
            repo.root.as_ref().is_none_or(|root| {
                !config.starts_with(root) && config.canonicalize().is_ok_and(|real| !real.starts_with(root))
            })
        };
        self.flags.contains_key(key) || self.environment.contains_key(key) || self.config.as_ref().is_some_and(outside)
    }
}

/// Text as Windows saves it too: with a byte-order mark, or in UTF-16.
pub fn decode(bytes: Vec<u8>) -> Vec<u8> {
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes[2..].as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).into_bytes()
    };
    match bytes[..] {
        [0xef, 0xbb, 0xbf, ..] => bytes[3..].to_vec(),
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => bytes,
    }
}

/// A file that the user named.
pub fn read(what: &str, path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path)
        .map(decode)
        .map_err(|error| usage(format!("cannot read {what} {}: {error}", path.display())))
}

fn keys<T: Args>() -> Vec<String> {
    T::augment_args(clap::Command::new(""))
        .get_arguments()
        .map(|arg| arg.get_id().to_string())
        .collect()
}

/// Only what is set. An empty list and a plain `false` say nothing.
fn table(values: &impl Serialize) -> Result<Table> {
    let mut table = Table::try_from(values).map_err(|error| usage(error.to_string()))?;
    table.retain(|key, value| {
        value.as_array().is_none_or(|list| !list.is_empty())
            && !(matches!(key, "json" | "detach" | "wait") && *value == Value::Boolean(false))
    });
    Ok(table)
}

fn merge<T: DeserializeOwned>(layers: &[&Table]) -> Result<T> {
    let sources = layers
        .iter()
        .map(|layer| File::from_str(&layer.to_string(), FileFormat::Toml));
    Ok(sources
        .fold(Config::builder(), |config, source| config.add_source(source))
        .build()?
        .try_deserialize()?)
}

/// Other `POLYSECT_` variables are not ours to refuse.
fn environment<T: Args + DeserializeOwned>() -> Result<T> {
    let set = |key: String| {
        let name = format!("POLYSECT_{}", key.to_uppercase());
        std::env::var(&name)
            .ok()
            .filter(|value| !value.is_empty())
            .map(|value| (name, value))
    };
    let source = Environment::with_prefix("POLYSECT")
        .prefix_separator("_")
        .source(Some(keys::<T>().into_iter().filter_map(set).collect()));
    Config::builder()
        .add_source(source)
        .build()
        .and_then(Config::try_deserialize)
        .map_err(|error| usage(format!("a POLYSECT_ variable is wrong: {error}")))
}

fn file(path: &Path) -> Result<(Place, Options)> {
    let wrong = |why: String| usage(format!("{}: {}", path.display(), why.trim_end()));
    let text = String::from_utf8(read("the settings", path)?)
        .map_err(|_| wrong("it is not in UTF-8; save it so".to_owned()))?;
    let known = [keys::<Options>(), keys::<Place>()].concat();
    let table: Table = text
        .parse()
        .map_err(|error: toml::de::Error| wrong(error.to_string()))?;
    if let Some(key) = table.keys().find(|key| !known.contains(key) || *key == "config") {
        let likeness = |other: &&String| strsim::jaro_winkler(&key.to_lowercase(), other);
        let nearest = known
            .iter()
            .filter(|other| *other != key)
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
            .filter(|other| likeness(other) > 0.8);
        let hint = nearest.map_or(
            "each key is a flag of `polysect run`, at the top level".to_owned(),
            |other| format!("did you mean `{other}`?"),
        );
        return Err(wrong(format!("unknown key `{key}`; {hint}")));
    }
    let (place, options) = toml::from_str::<Place>(&text)
        .and_then(|place| Ok((place, toml::from_str::<Options>(&text)?)))
        .map_err(|error| wrong(error.to_string()))?;
    let base = path.parent().unwrap_or(Path::new("/"));
    Ok((place.anchor(base), options.anchor(base)))
}

/// The file that applies: the one named, or the repository's own.
fn config_of(named: &Option<PathBuf>, repo: &str) -> Option<PathBuf> {
    named.clone().or_else(|| {
        Repo::find(repo)
            .ok()?
            .root
            .map(|root| root.join("polysect.toml"))
            .filter(|path| path.exists())
    })
}

pub fn here() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| usage(format!("the current folder cannot be used: {error}")))
}

/// The place that the flags, the environment and the file name together.
pub fn place(flags: &Place) -> Result<Place> {
    let here = here()?;
    let given = [
        table(&environment::<Place>()?.anchor(&here))?,
        table(&flags.clone().anchor(&here))?,
    ];
    let place: Place = merge(&[&given[0], &given[1]])?;
    let Some(config) = config_of(&place.config, place.repo.as_deref().unwrap_or(".")) else {
        return Ok(place);
    };
    Ok(Place {
        config: Some(config.clone()),
        ..merge(&[&table(&file(&config)?.0)?, &given[0], &given[1]])?
    })
}

/// Adds today's flags and environment to the request, and returns what they come to with the file.
pub fn options(request: &mut Request, flags: Options) -> Result<Options> {
    let here = here()?;
    let flags = flags.anchor(&here);
    let named = flags
        .good
        .iter()
        .chain(&flags.bad)
        .chain(&flags.skip)
        .chain(&flags.patch)
        .chain(&flags.pick);
    named.for_each(|text| request.pins.retain(|pinned, _| !text.contains(pinned)));
    request
        .environment
        .extend(table(&environment::<Options>()?.anchor(&here))?);
    request.flags.extend(table(&flags)?);
    let from_file = config_of(&request.config.clone().filter(|path| path.exists()), &request.repo)
        .map(|path| file(&path))
        .transpose()?;
    let mut options: Options = merge(&[
        &table(&from_file.unwrap_or_default().1)?,
        &request.environment,
        &request.flags,
    ])?;
    request.flags.retain(|key, _| !matches!(key, "detach" | "wait"));
    // An empty value clears a list that was given earlier.
    let Options {
        good,
        suspect,
        path,
        skip,
        carry,
        patch,
        pick,
        exit,
        artifact,
        build_on,
        test_on,
        ssh,
        ..
    } = &mut options;
    [
        good, suspect, path, skip, carry, patch, pick, exit, artifact, build_on, test_on, ssh,
    ]
    .into_iter()
    .for_each(|list| list.retain(|item| !item.is_empty()));
    request.all = table(&Options {
        detach: false,
        wait: false,
        ..options.clone()
    })?;
    Ok(options)
}

pub fn state_dir(given: Option<PathBuf>) -> Result<PathBuf> {
    let xdg = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let usual = || {
        Some(
            xdg.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?
                .join("polysect"),
        )
    };
    Ok(here()?.join(
        given
            .or_else(usual)
            .ok_or_else(|| usage("there is no home folder to keep state in; give --state-dir"))?,
    ))
}

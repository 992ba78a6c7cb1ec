//! How switches, lists, times, sizes and paths are read, from flags and from files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::error::usage;

/// `--flag=no` turns off what a file or an earlier run turned on.
pub fn switch(text: &str) -> Result<bool, String> {
    match text {
        "true" | "yes" => Ok(true),
        "false" | "no" => Ok(false),
        _ => Err("it takes `yes` or `no`".to_owned()),
    }
}

pub fn list<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string in quotes, or a list of them")]
    enum List {
        One(String),
        Many(Vec<String>),
    }
    Ok(match List::deserialize(value)? {
        List::One(text) => vec![text],
        List::Many(texts) => texts,
    })
}

pub fn text<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a time such as \"90s\"")]
    enum Time {
        Text(String),
        Seconds(f64),
    }
    Ok(Some(match Time::deserialize(value)? {
        Time::Text(text) => text,
        Time::Seconds(seconds) => seconds.to_string(),
    }))
}

/// A bare number is seconds.
pub fn time(text: &str) -> Result<Duration, String> {
    let seconds = text
        .trim()
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .filter(|time| time.as_secs() < 1 << 32);
    time.ok_or_else(|| format!("`{text}` is not a time such as 90s, 20m or 1h"))
}

/// Zero if it is not given.
pub fn millis(flag: &str, text: &Option<String>) -> anyhow::Result<u64> {
    let time = text
        .as_deref()
        .map(time)
        .transpose()
        .map_err(|why| usage(format!("{flag}: {why}")))?;
    Ok(time.map_or(0, |time| time.as_nanos().div_ceil(1_000_000) as u64))
}

/// Such as `20G`, `500MiB` or a number of bytes.
pub fn size(text: &str) -> Result<u64, String> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = text[digits.len()..].to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|known| *known == unit.trim_end_matches('B').trim_end_matches('I'));
    let size = digits
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|number| *number >= 0.0)
        .zip(power);
    size.map(|(number, power)| (number * 1024f64.powi(power as i32)) as u64)
        .ok_or_else(|| format!("`{text}` is not a size such as 500M or 20G"))
}

/// A path as a shell would have read it, from `base`.
pub fn anchored(base: &Path, path: impl AsRef<Path>) -> PathBuf {
    match (path.as_ref().strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path).components().collect(),
    }
}

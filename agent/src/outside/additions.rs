//! What steps add to the home folder, such as a shader cache. It outlives the commit that it was made from.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use polysect_store::{files, git};
use regex::Regex;

use super::home::{Home, is_lock, lower_name};

pub struct Additions {
    pub(super) home: Home,
    /// Lists them. It outlasts the bisect, as they do.
    record: PathBuf,
}

impl Additions {
    /// `key` stands for the repository and its setup.
    pub fn new(home: Home, key: &str) -> Self {
        let record = home.state_dir.join("home-additions").join(key);
        Self { home, record }
    }

    pub fn record(&self, paths: &[PathBuf]) -> io::Result<()> {
        let record = fs::read(&self.record).unwrap_or_default();
        let known: HashSet<&Path> = paths_in(&record).collect();
        let new = paths.iter().filter(|path| !known.contains(path.as_path()));
        let added = Vec::from_iter(new.flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()));
        if added.is_empty() {
            return Ok(());
        }
        files::private_dir(self.record.parent().expect("a file lies in a folder"))?;
        File::options()
            .create(true)
            .append(true)
            .open(&self.record)?
            .write_all(&added)
    }

    /// The additions that are still there, and the older entries of the caches that they were added to.
    pub fn suspects(&self) -> BTreeSet<PathBuf> {
        let record = fs::read(&self.record).unwrap_or_default();
        let added = paths_in(&record);
        let mut suspects = BTreeSet::new();
        let mut shapes = BTreeMap::<&Path, HashSet<String>>::new();
        for path in added.filter(|path| path.exists() && !is_lock(path)) {
            match (self.home.cache_holding(path), path.parent()) {
                (None, Some(folder)) => shapes.entry(folder).or_default().insert(shape(path)),
                (cache, _) => suspects.insert(cache.unwrap_or(path).to_owned()),
            };
        }
        for (folder, shapes) in shapes {
            let entries = self.home.entries(folder).map(|entry| entry.path());
            suspects.extend(entries.filter(|path| shapes.contains(&shape(path))));
        }
        suspects
    }
}

fn paths_in(record: &[u8]) -> impl Iterator<Item = &Path> {
    git::fields(record).map(|path| Path::new(OsStr::from_bytes(path)))
}

/// The name without its hashes and numbers. The entries of one cache differ only in those.
fn shape(path: &Path) -> String {
    static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9a-f]{8,}|[0-9]+").expect("a valid pattern"));
    KEY.replace_all(&lower_name(path), "#").into_owned()
}

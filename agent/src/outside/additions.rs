//! What steps add to the home folder, such as a shader cache. It outlives the commit that it was made from.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use polysect_store::{files, git};
use regex::Regex;

const VARIABLES: [&str; 4] = ["HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];
/// These hold downloads, or results that are looked up by all of their input. They are large, and never stale.
/// Browsers write theirs all day.
const TRUSTED: &str = ".cargo .rustup .ccache ccache sccache go-build pip pypoetry uv .npm yarn pnpm .gradle \
    bazel huggingface ms-playwright .git .mozilla mozilla chromium google-chrome";
/// The folders are listed twice for each step. The deepest are left out first.
const MOST_ENTRIES: usize = 50_000;

pub struct Home {
    /// Each variable that is set, with its folder.
    pub(super) roots: Vec<(&'static str, PathBuf)>,
    /// Lists the additions. It outlasts the bisect, as they do.
    record: PathBuf,
    state_dir: PathBuf,
}

pub struct Listing {
    /// The names in each folder.
    folders: Vec<(PathBuf, HashSet<OsString>)>,
    time: SystemTime,
}

impl Home {
    /// `key` stands for the repository and its setup.
    pub fn of_user(state_dir: &Path, key: &str) -> Self {
        let root = |name| Some((name, PathBuf::from(std::env::var_os(name)?)));
        let is_own_folder = |(_, path): &(_, PathBuf)| path.is_absolute() && path.parent().is_some();
        Self {
            roots: VARIABLES.into_iter().filter_map(root).filter(is_own_folder).collect(),
            record: state_dir.join("home-additions").join(key),
            state_dir: state_dir.to_owned(),
        }
    }

    pub fn list(&self) -> Listing {
        let mut unread: VecDeque<PathBuf> = self.roots.iter().map(|(_, root)| root.clone()).collect();
        let (mut folders, mut entries) = (Vec::new(), 0);
        while let Some(folder) = unread.pop_front().filter(|_| entries < MOST_ENTRIES) {
            let mut names = HashSet::new();
            for entry in self.entries(&folder) {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    unread.push_back(entry.path());
                }
                names.insert(entry.file_name());
            }
            entries += names.len();
            folders.push((folder, names));
        }
        let time = SystemTime::now();
        Listing { folders, time }
    }

    /// Those that may be a cache, or hold one.
    fn entries(&self, folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
        let is_home = self.roots.contains(&("HOME", folder.to_owned()));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter(move |entry| {
            let (path, name) = (entry.path(), entry.file_name());
            let is_trusted = TRUSTED.split(' ').any(|trusted| trusted == name);
            !(is_trusted || path == self.state_dir || (is_home && is_document(&path)))
        })
    }

    pub fn record_additions(&self, before: &Listing) -> io::Result<()> {
        let record = fs::read(&self.record).unwrap_or_default();
        let known: HashSet<&Path> = paths_in(&record).collect();
        let mut added = Vec::new();
        for (folder, names) in &before.folders {
            // Elsewhere, a file that changes is more likely a log or a token.
            let is_cache = self.cache_holding(&folder.join("entry")).is_some();
            let has_changed =
                |file: fs::Metadata| file.is_file() && file.modified().is_ok_and(|time| time > before.time);
            let is_new = |entry: &fs::DirEntry| {
                !names.contains(&entry.file_name()) || (is_cache && entry.metadata().is_ok_and(has_changed))
            };
            for entry in self
                .entries(folder)
                .filter(is_new)
                .filter(|entry| !known.contains(&*entry.path()))
            {
                added.extend([entry.path().as_os_str().as_bytes(), b"\0"].concat());
            }
        }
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
            match (self.cache_holding(path), path.parent()) {
                (None, Some(folder)) => shapes.entry(folder).or_default().insert(shape(path)),
                (cache, _) => suspects.insert(cache.unwrap_or(path).to_owned()),
            };
        }
        for (folder, shapes) in shapes {
            let entries = self.entries(folder).map(|entry| entry.path());
            suspects.extend(entries.filter(|path| shapes.contains(&shape(path))));
        }
        suspects
    }

    /// One tool's folder whose name or place says that it is a cache.
    fn cache_holding<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_root = |folder: &Path| self.roots.iter().any(|(_, root)| root == folder);
        let holds_caches =
            |folder: &Path| folder.ends_with(".cache") || self.roots.contains(&("XDG_CACHE_HOME", folder.to_owned()));
        let below_root = path
            .ancestors()
            .take_while(|folder| !is_root(folder) && !holds_caches(folder));
        let is_cache =
            |folder: &&Path| lower_name(folder).contains("cache") || folder.parent().is_some_and(holds_caches);
        below_root.filter(is_cache).last()
    }
}

fn paths_in(record: &[u8]) -> impl Iterator<Item = &Path> {
    git::fields(record).map(|path| Path::new(OsStr::from_bytes(path)))
}

fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// For an entry of the home folder itself. Settings and caches are hidden, or say what they are.
pub(super) fn is_document(path: &Path) -> bool {
    let name = lower_name(path);
    !name.starts_with('.') && !name.contains("cache")
}

/// Slots must go on sharing these, or they would not take turns.
pub(super) fn is_lock(path: &Path) -> bool {
    let is_special = path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
    let name = lower_name(path);
    is_special
        || ["lock", "lck", "pid"]
            .map(Some)
            .contains(&name.rsplit(['.', '-', '_']).next())
}

/// The name without its hashes and numbers. The entries of one cache differ only in those.
fn shape(path: &Path) -> String {
    static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9a-f]{8,}|[0-9]+").expect("a valid pattern"));
    KEY.replace_all(&lower_name(path), "#").into_owned()
}

#[test]
fn an_addition_makes_its_whole_cache_suspect_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let real = folder.path().join("home");
    let home = Home {
        roots: vec![("HOME", real.clone())],
        record: folder.path().join("record"),
        state_dir: real.join(".state"),
    };
    let write = |names: &str| {
        for file in names.split(' ').map(|name| real.join(name)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
    };
    write(".cache/db .cache/app/ab/old .cache/other/old .tool/settings .tool/v1.bin");
    let before = home.list();
    write(".cache/app/cd/new .cache/ccache/new .tool/v2.bin .new/file .state/journal .board.lock results.log");
    let later = before.time + std::time::Duration::from_secs(1);
    File::open(real.join(".cache/db")).unwrap().set_modified(later).unwrap();
    home.record_additions(&before).unwrap();
    let suspects = [".cache/app", ".cache/db", ".new", ".tool/v1.bin", ".tool/v2.bin"];
    assert_eq!(home.suspects(), suspects.map(|name| real.join(name)).into());
}

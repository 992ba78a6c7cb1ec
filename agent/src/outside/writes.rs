//! Noticing what is written to the home folder. Listing a real one for each step would take half a second.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::fs::FileType;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

use super::home::Home;

/// Older kernels allow each user 8,192 watches. The deepest folders are left out first.
const MOST_FOLDERS: usize = 3_000;
const MOST_NAMES: usize = 30_000;
/// Many tools share these, so only what is in them can be a step's.
const SHARED: [&str; 5] = [".cache", ".config", ".local", ".local/share", ".local/state"];

pub struct Writes {
    home: Home,
    inotify: Inotify,
    /// Each folder, with the names that it has had.
    folders: HashMap<WatchDescriptor, (PathBuf, HashSet<OsString>)>,
    names: usize,
    /// The roots that do not exist yet.
    missing: Vec<PathBuf>,
    /// When each path was last found to be new, or to have changed in a cache.
    latest: BTreeMap<PathBuf, Instant>,
}

impl Writes {
    pub fn watch(home: Home) -> io::Result<Self> {
        let roots = home.roots.iter().map(|(_, root)| root.clone());
        let (roots, missing): (Vec<_>, Vec<_>) = roots.partition(|root| root.exists());
        let mut writes = Self {
            home,
            inotify: Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?,
            folders: HashMap::new(),
            names: 0,
            missing,
            latest: BTreeMap::new(),
        };
        writes.add_trees(roots.into());
        Ok(writes)
    }

    fn add_trees(&mut self, mut unread: VecDeque<PathBuf>) {
        let events = AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_CLOSE_WRITE;
        while self.folders.len() < MOST_FOLDERS
            && self.names < MOST_NAMES
            && let Some(folder) = unread.pop_front()
        {
            let Ok(watch) = self.inotify.add_watch(&folder, events | AddWatchFlags::IN_ONLYDIR) else {
                continue;
            };
            let mut names = HashSet::new();
            for entry in self.home.entries(&folder) {
                // People move `~/.cache` to a larger disk, and leave a link.
                let is_followed = |kind: FileType| kind.is_dir() || (kind.is_symlink() && self.home.is_root(&folder));
                if entry.file_type().is_ok_and(is_followed) {
                    unread.push_back(entry.path());
                }
                names.insert(entry.file_name());
            }
            self.names += names.len();
            self.folders.insert(watch, (folder, names));
        }
    }

    /// Takes in the writes so far. Returns a time that only later ones come after.
    pub fn catch_up(&mut self) -> Instant {
        let now = Instant::now();
        let events = Vec::from_iter(std::iter::from_fn(|| self.inotify.read_events().ok()).flatten());
        let mut new = VecDeque::from_iter(self.missing.extract_if(.., |root| root.exists()));
        new.iter().for_each(|root| self.note(root, now));
        for event in events {
            let Some(((folder, names), name)) = self.folders.get_mut(&event.wd).zip(event.name) else {
                continue;
            };
            let path = folder.join(&name);
            if !self.home.may_hold_cache(&path) || !path.exists() {
                continue;
            }
            // Outside a cache, a file that changes is more likely a log or a token.
            if names.insert(name) || path.is_dir() || self.home.cache_holding(&path).is_some() {
                self.note(&path, now);
                new.push_back(path);
            }
        }
        self.add_trees(new);
        now
    }

    fn note(&mut self, path: &Path, now: Instant) {
        if !self.home.is_root(path) && !SHARED.iter().any(|shared| path.ends_with(shared)) {
            self.latest.insert(path.to_owned(), now);
            return;
        }
        for entry in Vec::from_iter(self.home.entries(path)) {
            self.note(&entry.path(), now);
        }
    }

    pub fn since(&mut self, start: Instant) -> Vec<PathBuf> {
        self.catch_up();
        let recent = self.latest.iter().filter(|(_, written)| **written > start);
        recent.map(|(path, _)| path.clone()).collect()
    }
}

#[test]
fn a_write_makes_its_whole_cache_suspect_and_nothing_else() {
    use polysect_store::files;

    let folder = tempfile::tempdir().unwrap();
    let real = folder.path().join("home");
    let home = Home {
        roots: vec![("HOME", real.clone()), ("XDG_CACHE_HOME", real.join("unmade"))],
        state_dir: real.join(".state"),
    };
    let write = |names: &str| {
        for file in names.split(' ').map(|name| real.join(name)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            files::replace(&file, b"").unwrap();
        }
    };
    write(".cache/db .cache/app/ab/old .cache/other/old .tool/settings .tool/v1.bin");
    let mut writes = Writes::watch(home.clone()).unwrap();
    write(".earlier");
    let start = writes.catch_up();
    write(".cache/db .cache/app/cd/new .cache/ccache/new .tool/settings .tool/v2.bin .local/share/app/file");
    write(".state/journal .board.lock results.log unmade/app/file");

    let additions = super::Additions::new(home, "key");
    additions.record(&writes.since(start)).unwrap();
    let suspects = [
        ".cache/app",
        ".cache/db",
        ".local/share/app",
        ".tool/v1.bin",
        ".tool/v2.bin",
        "unmade/app",
    ];
    assert_eq!(additions.suspects(), suspects.map(|name| real.join(name)).into());
}

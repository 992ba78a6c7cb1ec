//! Noticing that files in the user's checkout are read during a step. A search path or an editable install may lead
//! there, and the step then runs today's code. Linux does not say who reads, so the coordinator weighs many steps.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use polysect_store::git::{self, git};
use walkdir::{DirEntry, WalkDir};

use crate::in_place::saved::are_same;

/// Older kernels allow each user 8,192 watches. Half are for tracked folders, and the deepest are left out first.
const MOST_FOLDERS: usize = 5_000;
const DEEPEST_OUTPUT: usize = 3;
const MOST_COMPARED: usize = 2_000;
const MOST_REPORTED: usize = 16;
/// An editor or a prompt may read these all the time, mostly through `git status`.
const READ_BY_EDITORS: [&str; 5] = [
    ".gitignore",
    ".gitattributes",
    ".gitmodules",
    ".mailmap",
    ".editorconfig",
];
/// Python reads a file in here in place of the source.
const BYTECODE: &str = "__pycache__";

pub struct Reads {
    root: PathBuf,
    inotify: Inotify,
    folders: HashMap<WatchDescriptor, PathBuf>,
    /// When each file was last found to have been read. Paths count from the root.
    latest: BTreeMap<PathBuf, Instant>,
}

impl Reads {
    pub fn watch(root: &Path) -> io::Result<Self> {
        let mut reads = Self {
            root: root.to_owned(),
            inotify: Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?,
            folders: HashMap::new(),
            latest: BTreeMap::new(),
        };
        let list = git(root, ["ls-tree", "-r", "-d", "-z", "--name-only", "HEAD"]);
        let listing = list.unattended().bytes().map_err(io::Error::other)?;
        let mut folders: Vec<&Path> = git::fields(&listing)
            .map(|path| OsStr::from_bytes(path).as_ref())
            .collect();
        folders.push(Path::new(""));
        folders.sort_by_key(|folder| folder.components().count());
        for folder in folders.into_iter().take(MOST_FOLDERS / 2) {
            reads.add(folder.to_owned());
            reads.add(folder.join(BYTECODE));
        }
        Ok(reads)
    }

    /// A folder that is missing, or one too many, is not watched.
    fn add(&mut self, folder: PathBuf) {
        let events = AddWatchFlags::IN_CLOSE_NOWRITE | AddWatchFlags::IN_CREATE;
        if self.folders.len() < MOST_FOLDERS
            && let Ok(watch) = self.inotify.add_watch(&self.root.join(&folder), events)
        {
            self.folders.insert(watch, folder);
        }
    }

    /// Takes in the reads so far. Returns a time that only later ones come after.
    pub fn catch_up(&mut self) -> Instant {
        let now = Instant::now();
        let files = self.take_events();
        self.latest.extend(files.into_iter().map(|file| (file, now)));
        now
    }

    fn take_events(&mut self) -> Vec<PathBuf> {
        let events: Vec<_> = std::iter::from_fn(|| self.inotify.read_events().ok())
            .flatten()
            .collect();
        let mut files = Vec::new();
        for event in events {
            let Some((folder, name)) = self.folders.get(&event.wd).zip(event.name) else {
                continue;
            };
            if name == BYTECODE {
                self.add(folder.join(name));
            } else if event.mask == AddWatchFlags::IN_CLOSE_NOWRITE
                && !READ_BY_EDITORS.map(OsStr::new).contains(&&*name)
            {
                files.push(source_of(folder, &name));
            }
        }
        files
    }

    /// The files that were read after `start`, and are different in the step's own `checkout`.
    pub fn unlike(&mut self, checkout: &Path, start: Instant, allowed: &[String]) -> Vec<String> {
        self.catch_up();
        let recent = self.latest.iter().filter(|(_, read)| **read > start);
        let names = recent.filter_map(|(file, _)| file.to_str());
        let differs = |name: &&str| {
            let own = checkout.join(name);
            !allowed.iter().any(|allowed| allowed == name) && own.is_file() && !are_same(&own, &self.root.join(name))
        };
        let names = names.take(MOST_COMPARED).filter(differs).take(MOST_REPORTED);
        let names = names.map(str::to_owned).collect();
        // The comparison has read them too.
        self.take_events();
        self.watch_outputs(checkout);
        names
    }

    /// The user may have today's build in a folder that steps build too.
    fn watch_outputs(&mut self, checkout: &Path) {
        let inside = |entry: &DirEntry| {
            entry
                .path()
                .strip_prefix(checkout)
                .expect("below the checkout")
                .to_owned()
        };
        let is_in_both = |entry: &DirEntry| {
            let is_hidden = entry.file_name().as_bytes().starts_with(b".");
            entry.file_type().is_dir() && !is_hidden && self.root.join(inside(entry)).is_dir()
        };
        let walk = WalkDir::new(checkout)
            .min_depth(1)
            .max_depth(DEEPEST_OUTPUT)
            .into_iter();
        let folders = Vec::from_iter(walk.filter_entry(is_in_both).flatten().map(|entry| inside(&entry)));
        for folder in folders {
            self.add(folder);
        }
    }
}

fn source_of(folder: &Path, name: &OsStr) -> PathBuf {
    match name.to_str().and_then(|name| name.split_once('.')) {
        Some((module, _)) if folder.ends_with(BYTECODE) => folder.with_file_name(format!("{module}.py")),
        _ => folder.join(name),
    }
}

#[test]
fn bytecode_stands_for_its_source() {
    let source = source_of(Path::new("lib/__pycache__"), OsStr::new("shapes.cpython-311.pyc"));
    assert_eq!(source, Path::new("lib/shapes.py"));
}

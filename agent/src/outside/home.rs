//! What steps add to the home folder, such as a shader cache. It outlives the commit that it was made from.
//!
//! A clean step gets a *view* of the home folder: links to all that is there, without those additions. So it finds
//! what the first step found, and the user's files stay where they are.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use polysect_store::{files, git};

const VARIABLES: [&str; 4] = ["HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];
/// These hold downloads, or results that are looked up by all of their input. They are large, and never stale.
const TRUSTED: &str = ".cargo .rustup .ccache ccache sccache go-build pip uv .npm .git";
/// The folders are listed twice for each step. The deepest are left out first.
const MOST_ENTRIES: usize = 50_000;

pub struct Home {
    /// Each variable that is set, with its folder.
    roots: Vec<(&'static str, PathBuf)>,
    /// Lists the additions. It outlasts the bisect, as they do.
    record: PathBuf,
    state_dir: PathBuf,
}

/// The names in each folder.
pub struct Listing(Vec<(PathBuf, HashSet<OsString>)>);

impl Home {
    /// `key` stands for the repository and the commands.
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
        Listing(folders)
    }

    /// Those that may be a cache, or hold one.
    fn entries(&self, folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
        let is_home = self.roots.contains(&("HOME", folder.to_owned()));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter(move |entry| {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            let is_document = is_home && !name.starts_with('.') && !name.contains("cache");
            !is_document && !TRUSTED.split(' ').any(|trusted| trusted == name) && entry.path() != self.state_dir
        })
    }

    pub fn record_additions(&self, before: &Listing) -> io::Result<()> {
        let mut added = Vec::new();
        for (folder, names) in &before.0 {
            for entry in self.entries(folder).filter(|entry| !names.contains(&entry.file_name())) {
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

    /// Those that are still there.
    pub fn additions(&self) -> BTreeSet<PathBuf> {
        let record = fs::read(&self.record).unwrap_or_default();
        let paths = git::fields(&record).map(|path| PathBuf::from(OsStr::from_bytes(path)));
        paths.filter(|path| path.exists()).collect()
    }

    /// Replaces the view with an empty one, or with none if there is nothing to hide.
    pub fn renew_view(&self, view: &Path) -> io::Result<()> {
        files::clear_away(view)?;
        if !self.additions().is_empty() {
            fs::create_dir_all(view)?;
        }
        Ok(())
    }

    /// Adds the links that the view lacks, and returns the variables that lead a command there.
    pub fn enter_view(&self, view: &Path) -> io::Result<Vec<(&'static str, String)>> {
        let hidden = self.additions();
        let mut variables = Vec::new();
        for (name, root) in &self.roots {
            link_all(root, &view.join(name), &hidden)?;
            variables.push((*name, view.join(name).to_string_lossy().into_owned()));
        }
        Ok(variables)
    }
}

/// A folder that holds something hidden becomes a real folder, so that its next additions stay in the view.
fn link_all(folder: &Path, view: &Path, hidden: &BTreeSet<PathBuf>) -> io::Result<()> {
    fs::create_dir_all(view)?;
    for path in files::list(folder) {
        let link = view.join(path.file_name().unwrap_or_default());
        match hidden.range(path.clone()..).next() {
            Some(first) if *first == path => {}
            Some(first) if first.starts_with(&path) && !link.is_symlink() => link_all(&path, &link, hidden)?,
            _ if link.symlink_metadata().is_ok() => {}
            _ => symlink(&path, &link)?,
        }
    }
    Ok(())
}

#[test]
fn a_view_has_all_but_what_steps_have_added() {
    let folder = tempfile::tempdir().unwrap();
    let (real, view) = (folder.path().join("home"), folder.path().join("view"));
    let home = Home {
        roots: vec![("HOME", real.clone())],
        record: folder.path().join("record"),
        state_dir: real.join(".state"),
    };
    let write = |names: &[&str]| {
        for file in names.iter().map(|name| real.join(name)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
    };
    let kept = [
        ".cache/app/settings",
        ".cache/ccache/new",
        ".state/journal",
        "results.log",
    ];
    let added = [".cache/app/shader", ".renderer/shader"];
    write(&kept[..1]);
    let before = home.list();
    write(&[&kept[1..], &added].concat());
    home.record_additions(&before).unwrap();

    home.renew_view(&view).unwrap();
    let seen = PathBuf::from(&home.enter_view(&view).unwrap()[0].1);
    assert!(kept.iter().all(|name| seen.join(name).exists()));
    assert!(added.iter().all(|name| !seen.join(name).exists()));

    fs::write(seen.join(".cache/app/later"), "").unwrap();
    home.renew_view(&view).unwrap();
    assert!(!real.join(".cache/app/later").exists());
    assert!(kept.iter().chain(&added).all(|name| real.join(name).exists()));
}

//! The home folder, and which of its files may be a cache.

use std::fs;
use std::path::{Path, PathBuf};

const VARIABLES: [&str; 4] = ["HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];
/// These hold downloads, or results that are looked up by all of their input. They are large, and never stale.
/// Browsers write theirs all day.
const TRUSTED: &str = ".cargo .rustup .ccache ccache sccache go-build pip pypoetry uv .npm yarn pnpm .gradle \
    bazel huggingface ms-playwright .git .mozilla mozilla chromium google-chrome";

#[derive(Clone)]
pub struct Home {
    /// Each variable that is set, with its folder.
    pub(super) roots: Vec<(&'static str, PathBuf)>,
    pub(super) state_dir: PathBuf,
}

impl Home {
    pub fn of_user(state_dir: &Path) -> Self {
        let root = |name| Some((name, PathBuf::from(std::env::var_os(name)?)));
        let is_own_folder = |(_, path): &(_, PathBuf)| path.is_absolute() && path.parent().is_some();
        Self {
            roots: VARIABLES.into_iter().filter_map(root).filter(is_own_folder).collect(),
            state_dir: state_dir.to_owned(),
        }
    }

    pub(super) fn is_root(&self, folder: &Path) -> bool {
        self.roots.iter().any(|(_, root)| root == folder)
    }

    pub(super) fn may_hold_cache(&self, path: &Path) -> bool {
        let is_at_top = |(name, root): &(&str, PathBuf)| *name == "HOME" && path.parent() == Some(root);
        let name = path.file_name().unwrap_or_default();
        let is_trusted = TRUSTED.split(' ').any(|trusted| trusted == name);
        !(is_trusted || path == self.state_dir || (self.roots.iter().any(is_at_top) && is_document(path)))
    }

    /// Those that may be a cache, or hold one.
    pub(super) fn entries(&self, folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter(|entry| self.may_hold_cache(&entry.path()))
    }

    /// One tool's folder whose name or place says that it is a cache.
    pub(super) fn cache_holding<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let holds_caches =
            |folder: &Path| folder.ends_with(".cache") || self.roots.contains(&("XDG_CACHE_HOME", folder.to_owned()));
        let below_root = path
            .ancestors()
            .take_while(|folder| !self.is_root(folder) && !holds_caches(folder));
        let is_cache =
            |folder: &&Path| lower_name(folder).contains("cache") || folder.parent().is_some_and(holds_caches);
        below_root.filter(is_cache).last()
    }
}

pub(super) fn lower_name(path: &Path) -> String {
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

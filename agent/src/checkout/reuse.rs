//! The builds that a repeat may test again without running the build command.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use walkdir::WalkDir;

/// By checkout. They are kept in memory only, since anything may happen to a machine between two runs.
#[derive(Default)]
pub struct Reusable(Mutex<HashMap<PathBuf, Fingerprint>>);

impl Reusable {
    pub fn record(&self, tree: &Path) {
        let fingerprint = Fingerprint::of(tree, (i64::MAX, 0));
        self.builds().insert(tree.to_owned(), fingerprint);
    }

    /// Whether the files are as the build left them. A test may have added more.
    pub fn is_intact(&self, tree: &Path) -> bool {
        let recorded = self.builds().get(tree).copied();
        recorded.is_some_and(|recorded| Fingerprint::of(tree, recorded.newest) == recorded)
    }

    pub fn forget(&self, tree: &Path) {
        self.builds().remove(tree);
    }

    pub fn forget_all(&self) {
        self.builds().clear();
    }

    fn builds(&self) -> MutexGuard<'_, HashMap<PathBuf, Fingerprint>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Seconds and nanoseconds.
type Date = (i64, i64);

#[derive(Clone, Copy, Default, PartialEq)]
struct Fingerprint {
    newest: Date,
    /// Of each file's name, size, mode and date, in any order.
    digest: u64,
}

impl Fingerprint {
    fn of(tree: &Path, up_to: Date) -> Self {
        let mut fingerprint = Self::default();
        let walk = WalkDir::new(tree).into_iter();
        for entry in walk.filter_entry(|entry| entry.file_name() != ".git").flatten() {
            let Ok(file) = entry.metadata() else { continue };
            let date = (file.mtime(), file.mtime_nsec());
            if !file.is_dir() && date <= up_to {
                let mut hasher = DefaultHasher::new();
                (entry.path(), file.len(), file.mode(), date).hash(&mut hasher);
                fingerprint.digest ^= hasher.finish();
                fingerprint.newest = fingerprint.newest.max(date);
            }
        }
        fingerprint
    }
}

#[test]
fn a_build_is_spoiled_by_a_changed_or_missing_file_but_not_by_a_new_one() {
    use std::fs;

    let is_intact_after = |change: fn(&Path) -> std::io::Result<()>| {
        let tree = tempfile::tempdir().unwrap();
        let program = fs::File::create(tree.path().join("program")).unwrap();
        program.set_modified(std::time::UNIX_EPOCH).unwrap();
        let reusable = Reusable::default();
        reusable.record(tree.path());
        change(tree.path()).unwrap();
        reusable.is_intact(tree.path())
    };
    assert!(is_intact_after(|tree| fs::write(tree.join("log"), "passed")));
    assert!(!is_intact_after(|tree| fs::write(tree.join("program"), "")));
    assert!(!is_intact_after(|tree| fs::remove_file(tree.join("program"))));
}

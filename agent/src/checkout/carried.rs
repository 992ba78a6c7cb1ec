//! The user's own files that are carried into a checkout, such as an untracked test script.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use polysect_store::blobs::Blobs;
use polysect_store::{archive, files};
use serde::{Deserialize, Serialize};

/// The carried files that a checkout holds now.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Carried {
    /// The digest of the archive that they came from.
    digest: String,
    /// Each file's path in the tree, and its [`stamp`] from before the last step ran.
    stamps: Vec<(OsString, String)>,
}

/// The released form in `contents.json`.
type Stored = (String, Vec<(OsString, String)>);

impl From<Stored> for Carried {
    fn from((digest, stamps): Stored) -> Self {
        Self { digest, stamps }
    }
}

impl From<Carried> for Stored {
    fn from(carried: Carried) -> Self {
        (carried.digest, carried.stamps)
    }
}

impl Carried {
    /// The files' paths, relative to the tree.
    pub fn paths(&self) -> impl Iterator<Item = &OsString> {
        self.stamps.iter().map(|(path, _)| path)
    }

    /// The files that the last step did not change.
    pub fn unchanged(&self, tree: &Path) -> HashSet<OsString> {
        let unchanged = self.stamps.iter().filter(|(path, old)| stamp(&tree.join(path)) == *old);
        unchanged.map(|(path, _)| path.clone()).collect()
    }

    pub fn is_from(&self, digest: &str) -> bool {
        self.digest == digest
    }

    /// Whether the files are from this archive, and none has changed.
    pub fn is_current(&self, digest: &str, tree: &Path) -> bool {
        self.is_from(digest) && self.stamps.iter().all(|(path, old)| stamp(&tree.join(path)) == *old)
    }

    /// Unpacks the archive over the tree. The files count as changed until [`Self::record_stamps`] is called.
    pub fn unpack(archive: &Path, digest: &str, tree: &Path) -> io::Result<Self> {
        let paths = archive::unpack(archive, tree)?;
        let without_stamp = |path: PathBuf| (path.into_os_string(), String::new());
        Ok(Self {
            digest: digest.to_owned(),
            stamps: paths.into_iter().map(without_stamp).collect(),
        })
    }

    /// The files that a command has removed.
    pub fn missing(&self, tree: &Path) -> Vec<PathBuf> {
        let paths = self.paths().map(PathBuf::from);
        paths.filter(|path| stamp(&tree.join(path)).is_empty()).collect()
    }

    /// Puts those back, and leaves the others as they are.
    pub fn restore(&self, blobs: &Blobs, tree: &Path) -> io::Result<()> {
        let missing = self.missing(tree);
        if missing.is_empty() {
            return Ok(());
        }
        let unpacked = tempfile::tempdir_in(tree)?;
        archive::unpack(&blobs.path(&self.digest)?, unpacked.path())?;
        for path in missing.iter().filter(|path| files::is_below(tree, path)) {
            fs::create_dir_all(tree.join(path).parent().expect("a file lies in a folder"))?;
            if !tree.join(path).exists() {
                fs::rename(unpacked.path().join(path), tree.join(path))?;
            }
        }
        Ok(())
    }

    pub fn record_stamps(&mut self, tree: &Path) {
        for (path, recorded) in &mut self.stamps {
            *recorded = stamp(&tree.join(path));
        }
    }

    /// Makes the files count as changed, so that the next step unpacks them again.
    pub fn clear_stamps(&mut self) {
        for (_, recorded) in &mut self.stamps {
            recorded.clear();
        }
    }
}

/// A text that changes whenever the file does. It is empty for a missing file.
fn stamp(path: &Path) -> String {
    match fs::symlink_metadata(path) {
        Ok(meta) => format!("{} {} {}.{}", meta.ino(), meta.len(), meta.ctime(), meta.ctime_nsec()),
        Err(_) => String::new(),
    }
}

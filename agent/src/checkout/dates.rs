//! Setting the dates of the files that we write, so that a build redoes only what it must.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Larger files are not read, so they do not get their date back.
const MAX_COMPARED_BYTES: u64 = 8 << 20;
/// The time from 1970 to 1990. Zip files cannot hold much earlier dates.
const EPOCH_TO_1990: Duration = Duration::from_secs(20 * 366 * 86_400);

/// A file's content and date at one moment.
pub struct Snapshot {
    path: PathBuf,
    digest: String,
    modified: SystemTime,
}

impl Snapshot {
    pub fn take(path: PathBuf) -> Option<Self> {
        let meta = fs::symlink_metadata(&path).ok()?;
        if !meta.is_file() || meta.len() > MAX_COMPARED_BYTES {
            return None;
        }
        let content = fs::read(&path).ok()?;
        Some(Self {
            path,
            digest: polysect_text::key([content]),
            modified: meta.modified().ok()?,
        })
    }

    /// Gives the file its old date if it has its old content. Otherwise a patch would cause a rebuild at every step.
    pub fn restore_date(self) -> io::Result<()> {
        if let Some(now) = Self::take(self.path)
            && now.digest == self.digest
            && now.modified != self.modified
        {
            File::open(now.path)?.set_modified(self.modified)?;
        }
        Ok(())
    }
}

/// Makes a file newer than anything that was built. A link is left as it is.
pub fn touch(path: &Path) -> io::Result<()> {
    if path.is_symlink() {
        return Ok(());
    }
    File::open(path)?.set_modified(SystemTime::now())
}

/// Makes a file older than any source, so that a build does not take it for up to date.
pub fn backdate(path: &Path) -> io::Result<()> {
    File::open(path)?.set_modified(SystemTime::UNIX_EPOCH + EPOCH_TO_1990)
}

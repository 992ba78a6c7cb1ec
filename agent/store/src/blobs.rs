//! A folder of files that are named by their content.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

use crate::{files, limits};

/// How the name of a file starts while it is being written.
const PARTIAL: &str = ".tmp";
/// A partial file that has not grown for this long may be evicted.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct Blobs(PathBuf);

impl Blobs {
    /// Makes the folder if need be. If nobody is writing to it, removes the partial files of writers that were killed.
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        files::private_dir(&folder)?;
        let lock = File::open(&folder)?;
        if lock.try_lock().is_ok() {
            for path in files::list_starting(&folder, PARTIAL) {
                let _ = fs::remove_file(path);
            }
        }
        Ok(Self(folder))
    }

    pub fn has(&self, digest: &str) -> bool {
        files::is_name(digest) && self.0.join(digest).is_file()
    }

    /// The blob's file, if it is here. This counts as a use.
    pub fn find(&self, digest: &str) -> Option<PathBuf> {
        if !files::is_name(digest) {
            return None;
        }
        let path = self.0.join(digest);
        let file = File::open(&path).ok()?;
        // A blob whose date cannot be set is only evicted sooner.
        let _ = file.set_modified(SystemTime::now());
        Some(path)
    }

    /// Like [`Self::find`], but a missing blob is an error.
    pub fn path(&self, digest: &str) -> io::Result<PathBuf> {
        self.find(digest)
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, format!("blob {digest} is not stored")))
    }

    /// Stores a blob, and returns its digest.
    pub fn put(&self, content: &[u8]) -> io::Result<String> {
        let digest = blake3::hash(content).to_hex().to_string();
        if self.find(&digest).is_some() {
            return Ok(digest);
        }
        let mut writer = self.writer(u64::MAX)?;
        writer.write_all(content)?;
        writer.finish(None)
    }

    /// Starts a blob of at most `limit` bytes.
    pub fn writer(&self, limit: u64) -> io::Result<BlobWriter> {
        let lock = File::open(&self.0)?;
        // This stops `open` from removing our file. If the file system has no locks, `open` removes nothing anyway.
        let _ = lock.lock_shared();
        let file = NamedTempFile::with_prefix_in(PARTIAL, &self.0)?;
        Ok(BlobWriter {
            file,
            _lock: lock,
            hasher: blake3::Hasher::new(),
            folder: self.0.clone(),
            limit,
        })
    }

    /// Removes the blobs that were used longest ago, but none in `keep`, until the rest fit the budget.
    pub fn evict(&self, budget: u64, keep: &HashSet<String>) {
        let mut stored: Vec<Stored> = files::list(&self.0).into_iter().filter_map(Stored::read).collect();
        stored.sort();
        let mut total: u64 = stored.iter().map(|file| file.size).sum();
        for file in stored {
            if total > budget && file.may_be_evicted(keep) && fs::remove_file(&file.path).is_ok() {
                total -= file.size;
            }
        }
    }
}

/// A file in the folder. The one that was used longest ago sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stored {
    last_used: SystemTime,
    size: u64,
    path: PathBuf,
}

impl Stored {
    fn read(path: PathBuf) -> Option<Self> {
        let meta = fs::metadata(&path).ok()?;
        Some(Self {
            last_used: meta.modified().ok()?,
            size: meta.len(),
            path,
        })
    }

    fn may_be_evicted(&self, keep: &HashSet<String>) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let is_recent = self.last_used.elapsed().is_ok_and(|age| age < ABANDONED_AFTER);
        let being_written = !files::is_name(&name) && is_recent;
        !being_written && !keep.contains(&*name)
    }
}

/// Dropping it unfinished leaves nothing behind.
pub struct BlobWriter {
    file: NamedTempFile,
    _lock: File,
    hasher: blake3::Hasher,
    folder: PathBuf,
    limit: u64,
}

impl BlobWriter {
    /// Returns the digest, which must be `expected` if that is given.
    pub fn finish(self, expected: Option<&str>) -> io::Result<String> {
        let digest = self.hasher.finalize().to_hex().to_string();
        if expected.is_some_and(|expected| expected != digest) {
            let message = "the content does not match its digest";
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        // Sync first, or a power cut could leave a damaged file under a valid name.
        self.file.as_file().sync_data()?;
        self.file.persist(self.folder.join(&digest))?;
        Ok(digest)
    }
}

impl Write for BlobWriter {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if self.hasher.count() + data.len() as u64 > self.limit {
            return Err(limits::exceeded(self.limit));
        }
        let written = self.file.write(data)?;
        self.hasher.update(&data[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[test]
fn opening_removes_what_a_killed_writer_left_and_spares_a_live_one() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Blobs::open(folder.path().to_owned()).unwrap();
    let mut live = open().writer(100).unwrap();
    live.write_all(b"whole").unwrap();
    open();
    let digest = live.finish(None).unwrap();

    let BlobWriter { file, _lock: lock, .. } = open().writer(100).unwrap();
    let (_, left) = file.keep().unwrap();
    lock.unlock().unwrap();
    assert!(open().has(&digest));
    assert!(!left.exists());
}

//! A folder of files that are named by their content.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use tempfile::NamedTempFile;

use crate::files;

/// How the name of a file starts while it is being written.
const PARTIAL: &str = ".tmp";

#[derive(Clone, Debug)]
pub struct Blobs(PathBuf);

impl Blobs {
    /// Also removes what a killed writer has left, unless another is at work.
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        files::private_dir(&folder)?;
        let lock = File::open(&folder)?;
        if lock.try_lock().is_ok() {
            files::list_starting(&folder, PARTIAL).for_each(|path| drop(fs::remove_file(path)));
        }
        Ok(Self(folder))
    }

    pub fn has(&self, digest: &str) -> bool {
        files::is_name(digest) && self.0.join(digest).is_file()
    }

    /// The blob's file, if it is here. This counts as a use.
    pub fn find(&self, digest: &str) -> Option<PathBuf> {
        let path = self.0.join(Some(digest).filter(|digest| files::is_name(digest))?);
        let file = File::open(&path).ok()?;
        // A blob whose date cannot be set is only evicted sooner.
        let _ = file.set_modified(SystemTime::now());
        Some(path)
    }

    pub fn path(&self, digest: &str) -> io::Result<PathBuf> {
        self.find(digest)
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, format!("blob {digest} is not stored")))
    }

    pub fn put(&self, content: &[u8]) -> io::Result<String> {
        let digest = blake3::hash(content).to_hex().to_string();
        if self.find(&digest).is_some() {
            return Ok(digest);
        }
        let mut writer = self.writer(u64::MAX)?;
        writer.write_all(content)?;
        writer.finish(None)
    }

    /// Takes at most `limit` bytes.
    pub fn writer(&self, limit: u64) -> io::Result<BlobWriter> {
        let lock = File::open(&self.0)?;
        // Where a folder cannot be locked, `open` removes nothing either.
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
        let mut blobs: Vec<(SystemTime, u64, PathBuf)> = files::list(&self.0)
            .into_iter()
            .filter_map(|path| {
                fs::metadata(&path)
                    .and_then(|meta| Ok((meta.modified()?, meta.len(), path)))
                    .ok()
            })
            .collect();
        blobs.sort();
        let mut total: u64 = blobs.iter().map(|blob| blob.1).sum();
        for (used, size, path) in blobs {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let being_written = !files::is_name(&name) && used.elapsed().is_ok_and(|age| age.as_secs() < 3600);
            if total > budget && !being_written && !keep.contains(&*name) && fs::remove_file(&path).is_ok() {
                total -= size;
            }
        }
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
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "the content does not match its digest",
            ));
        }
        // A name promises its content, also after a power cut.
        self.file.as_file().sync_data()?;
        self.file.persist(self.folder.join(&digest))?;
        Ok(digest)
    }
}

impl Write for BlobWriter {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if self.hasher.count() + data.len() as u64 > self.limit {
            let message = format!("it is larger than the limit of {}", polysect_text::bytes(self.limit));
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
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
    assert!(open().has(&digest) && !left.exists());
}

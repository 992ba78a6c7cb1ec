//! The state folder's layout, and the lock by which one local process at a time owns a bisect.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use polysect_store::blobs::Blobs;
use polysect_store::files;

#[derive(Clone, Debug)]
pub struct StateDir(pub PathBuf);

#[derive(Clone)]
pub struct Stores {
    /// Patches, carried files and manifests.
    pub blobs: Blobs,
    pub artifacts: Blobs,
}

/// Who has a local bisect.
pub enum Holder {
    Nobody,
    /// A short command, which will soon let go.
    Passing,
    /// A run, which serves this socket.
    Run(PathBuf),
}

impl StateDir {
    pub fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub fn mirrors(&self) -> PathBuf {
        self.0.join("mirrors")
    }

    pub fn bisect(&self, id: &str) -> PathBuf {
        self.0.join("bisects").join(id)
    }

    pub fn steps(&self, id: &str) -> PathBuf {
        self.bisect(id).join("steps")
    }

    /// Holds a step's logs and kept files.
    pub fn step(&self, id: &str, number: usize) -> PathBuf {
        self.steps(id).join(number.to_string())
    }

    pub(crate) fn open_stores(&self) -> io::Result<Stores> {
        Ok(Stores {
            blobs: Blobs::open(self.0.join("blobs"))?,
            artifacts: Blobs::open(self.0.join("artifacts"))?,
        })
    }

    /// None if another process has it.
    pub(crate) fn lock(&self, id: &str, socket: Option<&Path>) -> io::Result<Option<File>> {
        files::private_dir(&self.bisect(id))?;
        // Someone who only asks for the holder has the lock for a moment.
        for _ in 0..25 {
            if let Some(mut file) = files::try_lock(&self.bisect(id).join("lock"))? {
                file.set_len(0)?;
                file.write_all(socket.map_or(&[], |socket| socket.as_os_str().as_bytes()))?;
                return Ok(Some(file));
            }
            std::thread::sleep(std::time::Duration::from_millis(4));
        }
        Ok(None)
    }

    pub fn holder(&self, id: &str) -> Holder {
        let path = self.bisect(id).join("lock");
        let Some(file) = files::is_name(id).then(|| File::open(&path).ok()).flatten() else {
            return Holder::Nobody;
        };
        if file.try_lock_shared().is_ok() {
            let _ = file.unlock();
            return Holder::Nobody;
        }
        match fs::read(path) {
            Ok(socket) if !socket.is_empty() => Holder::Run(std::ffi::OsString::from_vec(socket).into()),
            _ => Holder::Passing,
        }
    }
}

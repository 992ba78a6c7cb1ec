//! A mirror: our own bare repository, with the objects of a project and of its submodules.
//!
//! On the user's machine it borrows the user's objects. Elsewhere it is filled from packs, and holds only what
//! some manifest has listed.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tokio_stream::Stream;

use crate::git::{Git, GitError, git};
use crate::{chunks, files, limits};

/// The user's settings for this repository, which the mirror and each local checkout include.
const USER_CONFIG: &str = "user.config";

#[derive(Clone, Debug)]
pub struct Mirror(PathBuf);

impl Mirror {
    /// Makes the mirror if need be. It is laid out by hand, since `git init` would follow the user's choice of
    /// ref format, which libgit2 may not read.
    pub fn open(mirrors: &Path, key: &str) -> io::Result<Self> {
        if !files::is_name(key) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "a mirror's key is letters, digits and dashes",
            ));
        }
        let path = mirrors.join(key);
        if !path.join("HEAD").exists() {
            for folder in ["objects/info", "objects/pack", "refs", "info"] {
                fs::create_dir_all(path.join(folder))?;
            }
            let config =
                format!("[include]\n\tpath = {USER_CONFIG}\n[core]\n\trepositoryformatversion = 0\n\tbare = true\n");
            files::replace(&path.join("config"), config.as_bytes())?;
            files::replace(&path.join("HEAD"), b"ref: refs/heads/main\n")?;
        }
        // This counts as a use. A mirror whose date cannot be set is only freed sooner.
        let _ = fs::File::open(&path).and_then(|folder| folder.set_modified(std::time::SystemTime::now()));
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn user_config(&self) -> PathBuf {
        self.0.join(USER_CONFIG)
    }

    pub fn git<S: AsRef<std::ffi::OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Git {
        git(&self.0, args).env("GIT_DIR", &self.0)
    }

    pub fn set_shallow(&self, commits: &[String]) -> io::Result<()> {
        match commits {
            [] => files::remove(&self.0.join("shallow")),
            _ => files::replace(&self.0.join("shallow"), (commits.join("\n") + "\n").as_bytes()),
        }
    }

    /// Waits until no other fetch into this mirror is running.
    pub fn lock(&self) -> io::Result<fs::File> {
        let file = files::lock_file(&self.0.join("fetch.lock"))?;
        file.lock()?;
        Ok(file)
    }

    /// A bit for each line of the manifest, set if the mirror lacks that object.
    pub fn missing(&self, manifest: &Manifest) -> Result<Vec<u8>, GitError> {
        let found = self
            .git(["cat-file", "--batch-check=x", "--buffer"])
            .lines_in(manifest.objects())
            .bytes()?;
        let mut bits = vec![0; manifest.objects().count().div_ceil(8)];
        for (line, _) in found
            .split(|&byte| byte == b'\n')
            .enumerate()
            .filter(|(_, line)| line.ends_with(b"missing"))
        {
            bits[line / 8] |= 1 << (line % 8);
        }
        Ok(bits)
    }

    /// The command that writes a pack, and its input.
    pub fn pack(&self, manifest: &Manifest, wanted: &[u8]) -> (std::process::Command, Vec<u8>) {
        let is_wanted = |line: usize| wanted.get(line / 8).is_some_and(|bits| bits >> (line % 8) & 1 == 1);
        let objects = manifest.objects().enumerate().filter(|(line, _)| is_wanted(*line));
        let input = objects.flat_map(|(_, object)| object.bytes().chain([b'\n'])).collect();
        (
            self.git(["pack-objects", "--quiet", "--stdout", "--delta-base-offset"])
                .into_command(),
            input,
        )
    }

    /// Takes a pack in. git leaves its half-written files when it fails, so whoever is the only writer removes those.
    pub async fn unpack(&self, pack: impl Stream<Item = io::Result<Vec<u8>>> + Unpin) -> io::Result<()> {
        let lock = files::lock_file(&self.0.join("unpack.lock"))?;
        let tidy = || match lock.try_lock() {
            Ok(()) => {
                files::list_starting(&self.0.join("objects/pack"), "tmp_").try_for_each(|path| files::remove(&path))
            }
            Err(_) => Ok(()),
        };
        tidy()?;
        lock.lock_shared()?;
        let command = self.git(["index-pack", "--stdin"]).unattended().into_command();
        let unpacked = chunks::into_command(command, limits::PACK, pack).await;
        unpacked.and(tidy()).and(lock.unlock())
    }

    pub fn lfs_file(&self, sha256: &str) -> PathBuf {
        lfs_file(&self.0, sha256)
    }
}

/// Where git-lfs keeps a file's content, in the git folder `store`.
pub fn lfs_file(store: &Path, sha256: &str) -> PathBuf {
    store
        .join("lfs/objects")
        .join(&sha256[..2])
        .join(&sha256[2..4])
        .join(sha256)
}

/// See `Source.manifest`.
pub struct Manifest(String);

impl Manifest {
    pub fn read(path: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(path)?;
        match text.lines().all(|line| line.splitn(2, ' ').all(crate::git::is_hash)) {
            true => Ok(Self(text)),
            false => Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "the manifest holds something other than hashes",
            )),
        }
    }

    fn objects(&self) -> impl Iterator<Item = &str> {
        self.0
            .lines()
            .map(|line| line.split_once(' ').map_or(line, |(object, _)| object))
    }

    /// Each object that holds an LFS file, with that file's SHA-256.
    pub fn lfs_files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(' '))
    }
}

//! A mirror: our own bare repository, with the objects of a project and of its submodules.
//!
//! On the user's machine it borrows the user's objects. Elsewhere it is filled from packs, and holds only what
//! some manifest has listed.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use tokio_stream::Stream;

use crate::git::{Git, GitError, git};
pub use crate::manifest::Manifest;
use crate::{chunks, files, limits};

/// The user's settings for this repository, which the mirror and each local checkout include.
const USER_CONFIG: &str = "user.config";

/// The setting that relative submodule URLs start from. A mirror without it is an agent's, and fetches nothing.
pub const BASE_URL: &str = "polysect.baseurl";
/// The section of a mirror's settings that holds the user's own URL for each submodule.
pub const OWN_URL: &str = "polysect-submodule";
/// The refs of submodules lie below this, in a mirror and in a spec's list of refs.
pub const SUBMODULE_REFS: &str = "refs/polysect/";
/// Ends the key of a mirror whose objects are named by SHA-256.
pub const SHA256_SUFFIX: &str = "-sha256";

/// What stands for `refs/` in the names of this submodule's refs.
pub fn refs_of_submodule(name: &str) -> String {
    format!("{SUBMODULE_REFS}{}/", polysect_text::key([name]))
}

#[derive(Clone, Debug)]
pub struct Mirror(PathBuf);

impl Mirror {
    /// Makes the mirror if need be.
    pub fn open(mirrors: &Path, key: &str) -> io::Result<Self> {
        if !files::is_name(key) {
            let message = "a mirror's key is letters, digits and dashes";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let mirror = Self(mirrors.join(key));
        if !mirror.0.join("HEAD").exists() {
            create(&mirror.0, mirror.format_settings())?;
        }
        // This counts as a use. A mirror whose date cannot be set is only freed sooner.
        let _ = fs::File::open(&mirror.0).and_then(|folder| folder.set_modified(SystemTime::now()));
        Ok(mirror)
    }

    pub fn is_sha256(&self) -> bool {
        self.0.to_string_lossy().ends_with(SHA256_SUFFIX)
    }

    /// For the configuration of each repository that uses its objects.
    pub fn format_settings(&self) -> &'static str {
        if self.is_sha256() {
            "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
        } else {
            "[core]\n\trepositoryformatversion = 0\n"
        }
    }

    /// A folder with links to what other tools keep in the user's `.git`.
    pub fn tool_files(&self) -> PathBuf {
        self.0.join("tool-files")
    }

    /// Lists where the histories of the user's submodules are cut. It exists if any is shallow or filtered.
    pub fn submodules_shallow(&self) -> PathBuf {
        self.0.join("submodules-shallow")
    }

    pub fn has_partial_submodules(&self) -> bool {
        self.submodules_shallow().exists()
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

    /// Records the commits at which the history is cut.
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
        let answers = self
            .git(["cat-file", "--batch-check=x", "--buffer"])
            .lines_in(manifest.objects())
            .bytes()?;
        let mut bits = vec![0; manifest.objects().count().div_ceil(8)];
        for (line, answer) in answers.split(|&byte| byte == b'\n').enumerate() {
            if answer.ends_with(b"missing") {
                bits[line / 8] |= 1 << (line % 8);
            }
        }
        Ok(bits)
    }

    /// The command that writes a pack, and its input. `wanted` is another mirror's [`Self::missing`].
    pub fn pack(&self, manifest: &Manifest, wanted: &[u8]) -> (Command, Vec<u8>) {
        let is_wanted = |line: usize| wanted.get(line / 8).is_some_and(|bits| bits & (1 << (line % 8)) != 0);
        let objects = manifest.objects().enumerate().filter(|(line, _)| is_wanted(*line));
        let input = objects.flat_map(|(_, object)| object.bytes().chain([b'\n'])).collect();
        let git = self.git(["pack-objects", "--quiet", "--stdout", "--delta-base-offset"]);
        (git.into_command(), input)
    }

    /// Adds a pack to the mirror.
    pub async fn unpack(&self, pack: impl Stream<Item = io::Result<Vec<u8>>> + Unpin) -> io::Result<()> {
        let lock = files::lock_file(&self.0.join("unpack.lock"))?;
        self.remove_partial_packs(&lock)?;
        lock.lock_shared()?;
        let command = self.git(["index-pack", "--stdin"]).unattended().into_command();
        let unpacked = chunks::into_command(command, limits::PACK, pack).await;
        let removed = self.remove_partial_packs(&lock);
        let unlocked = lock.unlock();
        unpacked.and(removed).and(unlocked)
    }

    /// git leaves half-written files when it fails. They are removed only if nobody else is writing a pack.
    fn remove_partial_packs(&self, lock: &fs::File) -> io::Result<()> {
        if lock.try_lock().is_ok() {
            for path in files::list_starting(&self.0.join("objects/pack"), "tmp_") {
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    pub fn lfs_file(&self, sha256: &str) -> PathBuf {
        lfs_file(&self.0, sha256)
    }

    /// Copies the manifest's LFS files, which arrive as git objects, to where git-lfs looks for them.
    pub fn write_lfs_files(&self, manifest: &Manifest) -> io::Result<()> {
        for (object, sha256) in manifest.lfs_files() {
            self.write_lfs_file(object, sha256)?;
        }
        Ok(())
    }

    fn write_lfs_file(&self, object: &str, sha256: &str) -> io::Result<()> {
        let path = self.lfs_file(sha256);
        if path.exists() {
            return Ok(());
        }
        let folder = path.parent().expect("an LFS file lies in a folder");
        files::private_dir(folder)?;
        let file = tempfile::NamedTempFile::new_in(folder)?;
        let mut cat_file = self.git(["cat-file", "blob", object]).into_command();
        let status = cat_file.stdout(file.reopen()?).status()?;
        if !status.success() {
            return Err(io::Error::other(format!("the LFS file {sha256} could not be written")));
        }
        fs::rename(file.into_temp_path().keep()?, path)
    }
}

/// We write the files ourselves, since `git init` follows the user's choice of ref format, which libgit2 may not read.
fn create(path: &Path, format_settings: &str) -> io::Result<()> {
    for folder in ["objects/info", "objects/pack", "refs", "info"] {
        fs::create_dir_all(path.join(folder))?;
    }
    let config = format!("[include]\n\tpath = {USER_CONFIG}\n[core]\n\tbare = true\n{format_settings}");
    files::replace(&path.join("config"), config.as_bytes())?;
    // `HEAD` comes last, since it marks the mirror as complete.
    files::replace(&path.join("HEAD"), b"ref: refs/heads/main\n")
}

/// Where git-lfs keeps a file's content, in the git folder `store`.
pub fn lfs_file(store: &Path, sha256: &str) -> PathBuf {
    store
        .join("lfs/objects")
        .join(&sha256[..2])
        .join(&sha256[2..4])
        .join(sha256)
}

//! Writing a checkout's `.git` folder.
//!
//! It is written anew for each step, so that nothing that a script did to it outlives the step.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use polysect_store::blobs::Blobs;
use polysect_store::files;
use polysect_store::git::setting;
use polysect_store::mirror::Mirror;

use crate::in_place::mount::Mount;

/// The index is dealt with separately. Objects and LFS files that were fetched lazily are worth keeping.
const KEPT: [&str; 3] = ["index", "objects", "lfs"];
/// These come last in the configuration, so that they override the user's.
const OUR_SETTINGS: &str = "[submodule]\n\tactive = .\n[core]\n\trepositoryformatversion = 0\n\tbare = false\n";

/// What a `.git` folder should hold.
pub struct GitDir<'a> {
    pub mirror: &'a Mirror,
    pub blobs: &'a Blobs,
    pub head: &'a str,
    /// The bisect's settings, in the form of a git configuration file.
    pub config: &'a str,
    /// The digest of a `packed-refs` file, or empty.
    pub refs: &'a str,
    /// A submodule does not get the user's refs, settings, attributes and excludes.
    pub is_submodule: bool,
    pub mount: Option<&'a Mount>,
}

impl GitDir<'_> {
    pub fn write(&self, git_dir: &Path) -> io::Result<()> {
        clear(git_dir)?;
        for folder in ["objects/info", "refs/heads", "refs/tags", "info", "hooks"] {
            fs::create_dir_all(git_dir.join(folder))?;
        }
        fs::write(git_dir.join("objects/info/alternates"), self.alternates())?;
        fs::write(git_dir.join("HEAD"), format!("{}\n", self.head))?;

        let mut config = self.config.to_owned();
        if !self.is_submodule {
            config += &setting("include.path", &self.mirror.user_config().to_string_lossy());
            if !self.refs.is_empty() {
                let refs = fs::read(self.blobs.path(self.refs)?)?;
                fs::write(git_dir.join("packed-refs"), refs)?;
            }
            self.copy_from_mirror("info/attributes", git_dir)?;
            self.copy_from_mirror("info/exclude", git_dir)?;
        }
        self.copy_from_mirror("shallow", git_dir)?;
        fs::write(git_dir.join("config"), config + OUR_SETTINGS)
    }

    /// Lists the mirror, and the mirror's own alternates too: git-lfs does not follow one alternate to the next.
    fn alternates(&self) -> Vec<u8> {
        let objects = self.mirror.path().join("objects");
        let inherited = fs::read(objects.join("info/alternates")).unwrap_or_default();
        let mut listing = [objects.as_os_str().as_bytes(), b"\n", &inherited].concat();
        // The mount hides the folders that lie in the user's checkout.
        for folder in inherited.split(|&byte| byte == b'\n').map(OsStr::from_bytes) {
            if let Some(mount) = self.mount
                && let Ok(inside) = Path::new(folder).strip_prefix(&mount.root)
            {
                listing.extend(mount.view().join(inside).as_os_str().as_bytes());
                listing.push(b'\n');
            }
        }
        listing
    }

    /// Does nothing if the mirror has no such file.
    fn copy_from_mirror(&self, name: &str, git_dir: &Path) -> io::Result<()> {
        let original = self.mirror.path().join(name);
        if original.exists() {
            fs::copy(original, git_dir.join(name))?;
        }
        Ok(())
    }
}

fn clear(git_dir: &Path) -> io::Result<()> {
    if !files::is_real_folder(git_dir) {
        files::remove(git_dir)?;
    }
    for path in files::list(git_dir) {
        let keep = !path.is_symlink() && KEPT.iter().any(|name| path.ends_with(name));
        if !keep {
            files::remove(&path)?;
        }
    }
    files::remove(&git_dir.join("objects/info"))
}

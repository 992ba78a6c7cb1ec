//! Writing a checkout's `.git` folder.
//!
//! It is written anew for each step, so that nothing that a script did to it outlives the step.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use polysect_store::blobs::Blobs;
use polysect_store::files;
use polysect_store::git::setting;
use polysect_store::mirror::{Mirror, SUBMODULE_REFS, refs_of_submodule};
use walkdir::WalkDir;

use super::submodule::Link;
use super::{below, objects};
use crate::in_place::mount::Mount;
use crate::lease::Lease;

/// The index is dealt with separately. Objects and LFS files that were fetched lazily are worth keeping.
const KEPT: [&str; 3] = ["index", "objects", "lfs"];
/// These come last in the configuration, so that they override the user's.
const OUR_SETTINGS: &str = "[submodule]\n\tactive = .\n[core]\n\tbare = false\n";
/// A client may not send settings or hooks as files.
const SENT_FILES: [&str; 3] = ["refs/", "logs/", "BISECT_"];

/// What a `.git` folder should hold.
#[derive(Clone, Copy)]
pub struct GitDir<'a> {
    pub mirror: &'a Mirror,
    pub blobs: &'a Blobs,
    pub lease: &'a Lease,
    pub head: &'a str,
    /// None for the root. A submodule does not get the user's branches, settings, attributes and excludes.
    pub submodule: Option<&'a Link>,
    pub mount: Option<&'a Mount>,
}

impl GitDir<'_> {
    pub fn write(&self, git_dir: &Path) -> io::Result<()> {
        clear(git_dir)?;
        for folder in ["objects/info", "refs/heads", "refs/tags", "info", "hooks", "logs"] {
            fs::create_dir_all(git_dir.join(folder))?;
        }
        let head = self.head;
        fs::write(git_dir.join("objects/info/alternates"), self.alternates())?;
        fs::write(git_dir.join("HEAD"), format!("{head}\n"))?;
        let reflog = format!("{head} {head} polysect <polysect@localhost> 1 +0000\tcheckout: moving to {head}\n");
        fs::write(git_dir.join("logs/HEAD"), reflog)?;
        fs::write(git_dir.join("packed-refs"), self.refs()?)?;

        let own_settings = match self.submodule {
            Some(link) => self.write_for_submodule(link, git_dir)?,
            None => self.write_for_root(git_dir)?,
        };
        let shared = &self.lease.source.git_config;
        let config = [shared, &own_settings, OUR_SETTINGS, self.mirror.format_settings()];
        fs::write(git_dir.join("config"), config.concat())
    }

    /// Returns its settings.
    fn write_for_root(&self, git_dir: &Path) -> io::Result<String> {
        self.link_objects(git_dir)?;
        fs::write(git_dir.join("BISECT_HEAD"), format!("{}\n", self.head))?;
        for (name, text) in &self.lease.source.git_files {
            if files::is_plain(name.as_ref()) && SENT_FILES.iter().any(|start| name.starts_with(start)) {
                fs::write(with_folders(git_dir.join(name))?, text)?;
            }
        }
        for name in ["info/attributes", "shallow"] {
            copy_if_there(&self.mirror.path().join(name), &git_dir.join(name))?;
        }
        fs::write(git_dir.join("info/exclude"), self.excludes())?;
        copy_tree(&self.mirror.tool_files(), git_dir)?;
        Ok(setting("include.path", &self.mirror.user_config().to_string_lossy()))
    }

    /// Returns its settings.
    fn write_for_submodule(&self, link: &Link, git_dir: &Path) -> io::Result<String> {
        copy_if_there(&self.mirror.submodules_shallow(), &git_dir.join("shallow"))?;
        // git-lfs finds its server by this.
        let remote = link.url.iter().map(|url| setting("remote.origin.url", url));
        Ok(remote.collect())
    }

    /// The root holds the objects of its submodules too.
    pub fn link_objects(&self, git_dir: &Path) -> io::Result<()> {
        let folders = objects::with_alternates(&self.mirror.path().join("objects"));
        (folders.iter()).try_for_each(|folder| objects::link(folder, &git_dir.join("objects")))
    }

    /// Lists the mirror's own alternates too: git-lfs does not follow one alternate to the next.
    fn alternates(&self) -> Vec<u8> {
        let mut folders = objects::with_alternates(&self.mirror.path().join("objects"));
        // The mount hides the folders that lie in the user's checkout.
        if let Some(mount) = self.mount {
            let hidden = folders
                .iter()
                .filter_map(|folder| folder.strip_prefix(&mount.root).ok());
            folders.extend(hidden.map(|inside| mount.view().join(inside)).collect::<Vec<_>>());
        }
        if let Some(link) = self.submodule {
            let up_to_root = "../".repeat(link.path.components().count() + 2);
            folders.push(Path::new(&up_to_root).join(".git/objects"));
        }
        let line = |folder: &PathBuf| [folder.as_os_str().as_bytes(), b"\n"].concat();
        folders.iter().flat_map(line).collect()
    }

    fn refs(&self) -> io::Result<String> {
        let sent = match &*self.lease.source.refs {
            "" => String::new(),
            digest => fs::read_to_string(self.blobs.path(digest)?)?,
        };
        let Some(link) = self.submodule else {
            let of_submodules = format!(" {SUBMODULE_REFS}");
            return Ok(sent
                .split_inclusive('\n')
                .filter(|line| !line.contains(&of_submodules))
                .collect());
        };
        let prefix = refs_of_submodule(&link.name);
        let list = self
            .mirror
            .git(["for-each-ref", "--format=%(objectname) %(refname)", &prefix]);
        let fetched = list.unattended().text().map_err(io::Error::other)?;
        // The user's own tag wins over a fetched one of the same name.
        let named = fetched.lines().chain(sent.lines()).filter_map(|line| {
            let (object, name) = line.split_once(' ')?;
            Some((name.strip_prefix(&prefix)?, object))
        });
        let by_name = std::collections::BTreeMap::from_iter(named);
        let line = |(name, object)| format!("{object} refs/{name}\n");
        Ok(by_name.into_iter().map(line).collect())
    }

    /// `git clean` spares what is excluded, unless it is given `-x`.
    fn excludes(&self) -> Vec<u8> {
        let mut listing = fs::read(self.mirror.path().join("info/exclude")).unwrap_or_default();
        if below::pinned(self.lease).is_some() {
            listing.extend(format!("\n/{}\n", polysect_text::PIN_FOLDER).bytes());
        }
        let carried = self.lease.settings.carried_paths.iter();
        for path in carried.filter(|path| files::is_plain(path.as_ref()) && !path.contains('\n')) {
            let escape = |c: char| "\\*?[ ".contains(c).then_some('\\').into_iter().chain([c]);
            listing.extend(format!("\n/{}\n", String::from_iter(path.chars().flat_map(escape))).bytes());
        }
        listing
    }
}

fn with_folders(file: PathBuf) -> io::Result<PathBuf> {
    fs::create_dir_all(file.parent().expect("a file lies in a folder"))?;
    Ok(file)
}

fn copy_if_there(from: &Path, to: &Path) -> io::Result<()> {
    if from.exists() {
        fs::copy(from, to)?;
    }
    Ok(())
}

/// Follows links, so that a script changes only its copy.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let entries = WalkDir::new(from).follow_links(true).into_iter().flatten();
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        let inside = file.path().strip_prefix(from).expect("below the folder");
        // The tool may be at work, and most steps do not need its files.
        if let Err(error) = fs::copy(file.path(), with_folders(to.join(inside))?) {
            tracing::debug!("{} is left out: {error}", file.path().display());
        }
    }
    Ok(())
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

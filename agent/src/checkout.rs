//! Bringing a lasting checkout to a commit.
//!
//! Untracked files stay, so builds are incremental. Each `.git` folder is written anew, with only our own copy of
//! its index kept, so nothing that a script did to it outlives the step.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use polysect_proto::{Lease, Outcome, Overlay, Phase, Source, Steps, fault, overlay};
use polysect_store::blobs::Blobs;
use polysect_store::git::{self, Git, setting};
use polysect_store::mirror::Mirror;
use polysect_store::{archive, files};
use polysect_text::key;

use crate::pool::{Contents, Slot, identity};
use crate::stop::Stop;
use crate::{patch, submodule};

/// Larger files are not read to see whether their date can be put back.
const COMPARED: u64 = 8 << 20;
/// 1990, since zip files cannot hold much earlier dates.
const LONG_AGO: std::time::Duration = std::time::Duration::from_secs(20 * 366 * 86_400);

pub(crate) struct Checkout<'a> {
    pub slot: &'a mut Slot,
    pub lease: &'a Lease,
    pub source: &'a Source,
    pub steps: &'a Steps,
    pub mirror: &'a Mirror,
    pub blobs: &'a Blobs,
    pub artifact: Option<PathBuf>,
}

fn git_in<S: AsRef<OsStr>>(folder: &Path, args: impl IntoIterator<Item = S>) -> Git {
    git::git(folder, args)
        .unattended()
        .env("GIT_DIR", folder.join(".git"))
        .env("GIT_WORK_TREE", folder)
}

/// Changes whenever the file does.
fn stamp(path: &Path) -> String {
    let describe = |meta: fs::Metadata| format!("{} {} {}.{}", meta.ino(), meta.len(), meta.ctime(), meta.ctime_nsec());
    fs::symlink_metadata(path).map(describe).unwrap_or_default()
}

fn content_and_date(path: &Path) -> Option<(String, SystemTime)> {
    let meta = fs::symlink_metadata(path)
        .ok()
        .filter(|meta| meta.is_file() && meta.len() <= COMPARED)?;
    Some((key([fs::read(path).ok()?]), meta.modified().ok()?))
}

impl Checkout<'_> {
    pub fn prepare(&mut self, outcome: &mut Outcome) -> Result<(), Stop> {
        let contents = &self.slot.contents;
        let same = contents.built == identity(self.lease);
        let in_place = fs::canonicalize(&self.slot.root).is_ok_and(|real| real == self.slot.root && real.is_dir());
        if contents.whole && in_place && (!self.lease.clean || same && contents.leftovers == 0) {
            outcome.distance = Some(if same {
                0
            } else {
                contents.position.abs_diff(self.lease.position).max(1)
            });
            match self.update(!same, outcome) {
                Err(stop) if !stop.is_fault(fault::Kind::DiskFull) => tracing::debug!("checking out afresh: {stop:?}"),
                done => return done,
            }
        }
        (outcome.distance, outcome.failed_overlay) = (None, None);
        self.slot.contents = Contents::default();
        self.slot.save()?;
        files::remove(&self.slot.tree)?;
        files::remove(&self.slot.folder.join("indexes"))?;
        fs::create_dir_all(&self.slot.root)?;
        fs::create_dir_all(self.slot.folder.join("indexes"))?;
        self.update(false, outcome)
    }

    /// With `moved`, any untracked file is a leftover of some other commit.
    fn update(&mut self, moved: bool, outcome: &mut Outcome) -> Result<(), Stop> {
        outcome.set_phase(Phase::Checkout);
        let (tree, root) = (self.slot.tree.clone(), self.slot.root.clone());
        let contents = &mut self.slot.contents;
        (contents.whole, contents.built, contents.position) = (false, String::new(), self.lease.position);
        self.slot.save()?;

        // A file that comes out as it was gets its date back, or every patch would cause a rebuild at every step.
        let contents = &mut self.slot.contents;
        let laid = std::mem::take(&mut contents.laid);
        let ours = laid
            .iter()
            .filter(|_| self.artifact.is_none())
            .chain(contents.carried.1.iter().map(|(path, _)| path));
        let dates: Vec<_> = ours
            .map(|path| tree.join(path))
            .filter_map(|path| Some((content_and_date(&path)?, path)))
            .collect();
        let untouched = contents
            .carried
            .1
            .iter()
            .filter(|(path, was)| stamp(&tree.join(path)) == *was);
        let untouched: HashSet<OsString> = untouched.map(|(path, _)| path.clone()).collect();
        let dropped = if contents.carried.0 == self.steps.carried {
            Vec::new()
        } else {
            std::mem::take(&mut contents.carried).1
        };
        for path in laid.iter().chain(dropped.iter().map(|(path, _)| path)) {
            files::remove_below(&tree, Path::new(path))?;
        }

        let repositories = self.lay_commit()?;
        if moved && (self.slot.contents.leftovers != 0 || self.has_untracked(&repositories)?) {
            self.slot.contents.leftovers = fastrand::u64(1..);
        }
        let patched = self
            .lease
            .overlays
            .iter()
            .filter(|overlay| overlay.kind() != overlay::Kind::Merge)
            .try_for_each(|overlay| {
                outcome.set_phase(Phase::Patch);
                self.apply(overlay)
                    .inspect_err(|_| outcome.failed_overlay = Some(overlay.clone()))
            });
        if patched.is_ok() {
            outcome.set_phase(Phase::Checkout);
            self.lay_artifact()?;
            self.lay_carried(&untouched)?;
        }
        for ((content, date), path) in dates {
            if content_and_date(&path).is_some_and(|now| now.0 == content && now.1 != date) {
                File::open(path)?.set_modified(date)?;
            }
        }
        for (path, was) in &mut self.slot.contents.carried.1 {
            *was = if patched.is_ok() {
                stamp(&tree.join(path))
            } else {
                String::new()
            };
        }
        for repository in repositories.iter().chain([&root]) {
            let saved = self.saved_index(repository);
            files::remove(&saved)?;
            // A link keeps the index's date, by which git knows which files it cannot trust.
            fs::hard_link(repository.join(".git/index"), &saved)
                .or_else(|_| fs::copy(repository.join(".git/index"), &saved).map(drop))?;
        }
        self.slot.contents.whole = true;
        self.slot.save()?;
        outcome.leftovers = self.slot.contents.leftovers ^ self.lease.leftovers;
        match patched {
            // Unless a leftover is in the way, a fresh checkout would fare no better, and this one is worth keeping.
            Err(stop) if matches!(&stop.0, polysect_proto::outcome::End::Refusal(why) if self.slot.contents.leftovers == 0 || !why.contains("already exists")) =>
            {
                outcome.end = Some(stop.0);
                Ok(())
            }
            other => other,
        }
    }

    fn saved_index(&self, repository: &Path) -> PathBuf {
        self.slot
            .folder
            .join("indexes")
            .join(key([repository.as_os_str().as_bytes()]))
    }

    fn in_tree(&self, path: &Path) -> OsString {
        path.strip_prefix(&self.slot.tree).expect("a path in the tree").into()
    }

    /// Checks out the commit and its submodules, and returns the submodules' folders.
    fn lay_commit(&mut self) -> Result<Vec<PathBuf>, Stop> {
        let root = self.slot.root.clone();
        // git leaves a submodule's files where they are when the submodule goes away.
        if !self.slot.contents.submodules.is_empty() {
            let wanted = submodule::all(self.mirror, &self.lease.commit)?;
            let wanted: HashSet<OsString> = wanted.iter().map(|link| self.in_tree(&root.join(&link.path))).collect();
            for path in self
                .slot
                .contents
                .submodules
                .iter()
                .filter(|path| !wanted.contains(*path))
            {
                files::remove_below(&self.slot.tree, Path::new(path))?;
                files::remove(&self.saved_index(&self.slot.tree.join(path)))?;
            }
        }
        self.lay_repository(&root, &self.lease.commit)?;
        for merge in self
            .lease
            .overlays
            .iter()
            .filter(|overlay| overlay.kind() == overlay::Kind::Merge)
        {
            self.merge(&merge.content)?;
        }
        let mut folders = Vec::new();
        if root.join(".gitmodules").is_file() {
            for link in submodule::all(self.mirror, &self.lease.commit)? {
                let folder = root.join(&link.path);
                if !files::is_below(&root, &link.path) || folder.is_symlink() {
                    return Err(Stop::refusal(format!(
                        "the submodule {} lies outside the checkout",
                        link.path.display()
                    )));
                }
                fs::create_dir_all(&folder)?;
                self.lay_repository(&folder, &link.commit)?;
                folders.push(folder);
            }
        }
        self.slot.contents.submodules = folders.iter().map(|folder| self.in_tree(folder)).collect();
        Ok(folders)
    }

    fn lay_repository(&self, folder: &Path, commit: &str) -> Result<(), Stop> {
        let (git_dir, saved) = (folder.join(".git"), self.saved_index(folder));
        self.write_git_dir(&git_dir, commit, folder == self.slot.root)?;
        let reset = || git_in(folder, ["read-tree", "--reset", "-u", commit]);
        let index = git_dir.join("index");
        let inode = |path: &Path| fs::symlink_metadata(path).map(|meta| meta.ino()).ok();
        if inode(&index) != inode(&saved) {
            // The script's index names the files that it checked out or added, which must go too.
            reset().succeeds()?;
            files::remove(&index)?;
            if saved.exists() {
                fs::rename(&saved, &index)?;
            }
        }
        reset().bytes()?;
        Ok(())
    }

    fn write_git_dir(&self, git_dir: &Path, commit: &str, top: bool) -> io::Result<()> {
        if !fs::symlink_metadata(git_dir).is_ok_and(|meta| meta.is_dir()) {
            files::remove(git_dir)?;
        }
        // Objects and LFS files that were fetched lazily are worth keeping.
        let kept =
            |path: &PathBuf| !path.is_symlink() && ["index", "objects", "lfs"].iter().any(|name| path.ends_with(name));
        files::list(git_dir)
            .iter()
            .filter(|path| !kept(path))
            .try_for_each(|path| files::remove(path))?;
        files::remove(&git_dir.join("objects/info"))?;
        for folder in ["objects/info", "refs/heads", "refs/tags", "info", "hooks"] {
            fs::create_dir_all(git_dir.join(folder))?;
        }
        let mirror = self.mirror.path();
        // git-lfs looks beside each alternate for its files, but does not follow one alternate to the next.
        let borrowed = fs::read(mirror.join("objects/info/alternates")).unwrap_or_default();
        fs::write(
            git_dir.join("objects/info/alternates"),
            [mirror.join("objects").as_os_str().as_bytes(), b"\n", &borrowed].concat(),
        )?;
        fs::write(git_dir.join("HEAD"), format!("{commit}\n"))?;
        let mut config = self.source.git_config.clone();
        if top {
            config += &setting("include.path", &self.mirror.user_config().to_string_lossy());
            if !self.source.refs.is_empty() {
                fs::write(
                    git_dir.join("packed-refs"),
                    fs::read(self.blobs.path(&self.source.refs)?)?,
                )?;
            }
            for name in ["info/attributes", "info/exclude"]
                .into_iter()
                .filter(|name| mirror.join(name).exists())
            {
                fs::copy(mirror.join(name), git_dir.join(name))?;
            }
        }
        if mirror.join("shallow").exists() {
            fs::copy(mirror.join("shallow"), git_dir.join("shallow"))?;
        }
        fs::write(
            git_dir.join("config"),
            config + "[submodule]\n\tactive = .\n[core]\n\trepositoryformatversion = 0\n\tbare = false\n",
        )
    }

    fn merge(&self, commit: &str) -> Result<(), Stop> {
        let root = &self.slot.root;
        let mut merge = git_in(
            root,
            [
                "-c",
                "user.name=polysect",
                "-c",
                "user.email=polysect@localhost",
                "merge",
            ],
        );
        // Unrelated projects are bound to clash over a README or a Makefile. The branch's own then stands.
        if !git_in(root, ["merge-base", "HEAD", commit]).succeeds()? {
            merge = merge.args(["--allow-unrelated-histories", "-Xours"]);
        }
        if !merge
            .args(["--no-commit", "--no-ff", "--no-verify-signatures", commit])
            .succeeds()?
        {
            return Err(Stop::refusal(format!(
                "it does not merge cleanly with {}",
                polysect_proto::short(commit)
            )));
        }
        git_in(root, ["merge", "--quit"]).bytes()?;
        Ok(())
    }

    fn has_untracked(&self, submodules: &[PathBuf]) -> Result<bool, Stop> {
        let carried: HashSet<PathBuf> = self
            .slot
            .contents
            .carried
            .1
            .iter()
            .map(|(path, _)| self.slot.tree.join(path))
            .collect();
        for repository in submodules.iter().chain([&self.slot.root]) {
            let others = git_in(repository, ["ls-files", "--others", "-z"]).bytes()?;
            if git::fields(&others).any(|path| !carried.contains(&repository.join(OsStr::from_bytes(path)))) {
                return Ok(true);
            }
        }
        let beside = walkdir::WalkDir::new(&self.slot.tree)
            .into_iter()
            .filter_entry(|entry| entry.path() != self.slot.root);
        Ok(beside
            .flatten()
            .any(|entry| !entry.file_type().is_dir() && !carried.contains(entry.path())))
    }

    fn apply(&mut self, overlay: &Overlay) -> Result<(), Stop> {
        let root = self.slot.root.clone();
        let patch = patch::Patch::new(fs::read(self.blobs.path(&overlay.content)?)?, &root, |args| {
            git_in(&root, args)
        })?;
        let paths = patch
            .paths
            .iter()
            .map(|path| root.join(path))
            .filter(|path| !path.is_dir());
        let paths: Vec<OsString> = paths.map(|path| self.in_tree(&path)).collect();
        self.slot.contents.laid.extend(paths);
        patch.apply(overlay.kind() == overlay::Kind::Pick)?;
        for (path, commit) in patch
            .submodule_moves()
            .into_iter()
            .filter(|(path, _)| root.join(path).join(".git").is_dir())
        {
            self.lay_repository(&root.join(path), &commit)?;
        }
        Ok(())
    }

    fn lay_artifact(&mut self) -> io::Result<()> {
        if let Some(artifact) = &self.artifact {
            let laid = archive::unpack(artifact, &self.slot.tree)?;
            self.slot
                .contents
                .laid
                .extend(laid.into_iter().map(PathBuf::into_os_string));
        }
        Ok(())
    }

    /// `untouched` are the files of the last step that it left as they were laid.
    fn lay_carried(&mut self, untouched: &HashSet<OsString>) -> io::Result<()> {
        let (tree, (digest, stamps)) = (&self.slot.tree, &mut self.slot.contents.carried);
        if *digest != self.steps.carried || stamps.iter().any(|(path, was)| stamp(&tree.join(path)) != *was) {
            let laid = archive::unpack(&self.blobs.path(&self.steps.carried)?, tree)?;
            // A file that is carried unasked may be today's output of the build, which must not take it for up to date.
            let root = self.slot.root.strip_prefix(tree).expect("the root lies in the tree");
            let unasked = self
                .steps
                .unasked
                .iter()
                .filter_map(|path| archive::place_in_tree(root, Path::new(path)));
            for path in unasked.filter(|path| laid.contains(path) && !untouched.contains(path.as_os_str())) {
                File::open(tree.join(path))?.set_modified(SystemTime::UNIX_EPOCH + LONG_AGO)?;
            }
            *stamps = laid
                .into_iter()
                .map(|path| (path.into_os_string(), String::new()))
                .collect();
            digest.clone_from(&self.steps.carried);
        }
        Ok(())
    }
}

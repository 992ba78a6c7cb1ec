//! Bringing a checkout to a lease's commit, with its patches, artifact and carried files.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use polysect_store::blobs::Blobs;
use polysect_store::git::GitError;
use polysect_store::mirror::Mirror;
use polysect_store::{archive, files};
use walkdir::WalkDir;

use super::below;
use super::carried::Carried;
use super::dates::{self, Snapshot};
use super::git_dir::GitDir;
use super::locked::Checkout;
use super::patch::Patch;
use super::seed;
use super::submodule::{self, Link};
use crate::in_place::mount::Mount;
use crate::lease::{Lease, Overlay, OverlayKind};
use crate::outcome::{End, FaultKind, Outcome, Phase};
use crate::stop::Stop;

pub struct Update<'a> {
    pub checkout: &'a mut Checkout,
    pub lease: &'a Lease,
    pub mirror: &'a Mirror,
    pub blobs: &'a Blobs,
    /// An archive to unpack over the commit.
    pub artifact: Option<PathBuf>,
}

/// The result of an attempt after which the checkout can be used again.
enum Attempt {
    Done,
    /// A patch does not apply, and would not apply to a fresh checkout either.
    PatchRefused(Stop),
}

/// For the root, at the lease's commit.
fn git_dir<'a>(mirror: &'a Mirror, blobs: &'a Blobs, lease: &'a Lease, mount: Option<&'a Mount>) -> GitDir<'a> {
    GitDir {
        mirror,
        blobs,
        lease,
        head: &lease.commit,
        submodule: None,
        mount,
    }
}

impl Update<'_> {
    pub fn run(mut self, outcome: &mut Outcome) -> Result<(), Stop> {
        match self.reuse_or_start_afresh(outcome) {
            Ok(Attempt::Done) => Ok(()),
            Err(Stop(End::Refusal(_))) if self.is_commit_missing() => Err(Stop::fault(
                FaultKind::CommitMissing,
                "it is no longer in the repository",
            )),
            Ok(Attempt::PatchRefused(stop)) | Err(stop) => Err(stop),
        }
    }

    /// A local mirror only borrows the user's objects, so a prune takes them from it too.
    fn is_commit_missing(&self) -> bool {
        let exists = self
            .mirror
            .git(["cat-file", "-e", &self.lease.commit])
            .unattended()
            .bytes();
        matches!(exists, Err(GitError::Refused(_)))
    }

    fn reuse_or_start_afresh(&mut self, outcome: &mut Outcome) -> Result<Attempt, Stop> {
        let contents = &self.checkout.contents;
        let is_clean = contents.built == self.lease.build_identity() && contents.leftovers == 0;
        if self.checkout.is_intact() && (is_clean || !self.lease.clean) {
            let distance = self.checkout.contents.begin_move(self.lease);
            outcome.distance = Some(distance);
            match self.attempt(distance > 0, outcome) {
                Err(stop) if !stop.is_fault(FaultKind::DiskFull) => tracing::debug!("checking out afresh: {stop:?}"),
                result => return result,
            }
        }

        outcome.distance = None;
        outcome.failed_overlay = None;
        self.checkout.wipe()?;
        self.checkout.contents.position = self.lease.position;
        if let Some(mount) = self.checkout.mount() {
            let git_dir = git_dir(self.mirror, self.blobs, self.lease, Some(&mount));
            seed::copy(self.checkout, &mount, &git_dir)
                .map_err(|stop| stop.into_fault("your checkout cannot be copied"))?;
            self.checkout.contents.leftovers = fastrand::u64(1..);
        }
        self.attempt(false, outcome)
    }

    /// `moved` means that the checkout last held another build, so any untracked file is a leftover of that.
    fn attempt(&mut self, moved: bool, outcome: &mut Outcome) -> Result<Attempt, Stop> {
        outcome.phase = Phase::Checkout;
        self.begin()?;
        let snapshots = self.snapshot_our_files();
        let unchanged_carried = self.checkout.contents.carried.unchanged(&self.checkout.tree);
        self.remove_our_files()?;

        let repositories = self.check_out_commit()?;
        let had_leftovers = self.checkout.contents.leftovers != 0 || self.checkout.home_view().exists();
        if moved && (had_leftovers || self.has_untracked(&repositories)?) {
            self.checkout.contents.leftovers = fastrand::u64(1..);
        }
        let patched = self.apply_patches(outcome);
        if patched.is_ok() {
            outcome.phase = Phase::Checkout;
            self.unpack_artifact()?;
            self.unpack_carried(&unchanged_carried)?;
        }
        for snapshot in snapshots {
            snapshot.restore_date()?;
        }

        self.finish(&repositories, patched.is_ok())?;
        // What was built in place is known by its own id, and no clean step could follow anyway.
        let tests_build_in_place = self.artifact.is_some() && self.lease.settings.in_place.is_some();
        let own = if tests_build_in_place {
            0
        } else {
            self.checkout.contents.leftovers
        };
        outcome.leftovers = own ^ self.lease.leftovers;
        match patched {
            Ok(()) => Ok(Attempt::Done),
            Err(stop) if self.would_recur_afresh(&stop) => Ok(Attempt::PatchRefused(stop)),
            Err(stop) => Err(stop),
        }
    }

    /// Records that the checkout is being changed.
    fn begin(&mut self) -> io::Result<()> {
        self.checkout.contents.intact = false;
        self.checkout.save()
    }

    /// Records what the checkout now holds.
    fn finish(&mut self, repositories: &[PathBuf], carried_in_place: bool) -> io::Result<()> {
        let carried = &mut self.checkout.contents.carried;
        if carried_in_place {
            carried.record_stamps(&self.checkout.tree);
        } else {
            carried.clear_stamps();
        }
        for folder in repositories {
            self.checkout.repository(folder).save_index()?;
        }
        self.checkout.contents.intact = true;
        self.checkout.save()
    }

    /// A patch that git refuses here would be refused in a fresh checkout too, unless a leftover file is in its way.
    fn would_recur_afresh(&self, stop: &Stop) -> bool {
        let End::Refusal(why) = &stop.0 else {
            return false;
        };
        self.checkout.contents.leftovers == 0 || !why.contains("already exists")
    }

    /// Takes snapshots of the patched and carried files, which are likely to be written again with the same content.
    fn snapshot_our_files(&self) -> Vec<Snapshot> {
        let contents = &self.checkout.contents;
        let mut paths = Vec::new();
        if self.artifact.is_none() {
            paths.extend(&contents.written);
        }
        paths.extend(contents.carried.paths());
        let snapshot = |path| Snapshot::take(self.checkout.tree.join(path));
        paths.into_iter().filter_map(snapshot).collect()
    }

    /// Removes what the last step's patches and artifact wrote, and carried files that came from another archive.
    fn remove_our_files(&mut self) -> io::Result<()> {
        let contents = &mut self.checkout.contents;
        let mut paths = std::mem::take(&mut contents.written);
        if !contents.carried.is_from(&self.lease.settings.carried) {
            let outdated = std::mem::take(&mut contents.carried);
            paths.extend(outdated.paths().cloned());
        }
        for path in paths {
            files::remove_below(&self.checkout.tree, Path::new(&path))?;
        }
        Ok(())
    }

    /// Checks out the commit, with its merges and submodules. Returns the submodules' folders, and then the root.
    fn check_out_commit(&mut self) -> Result<Vec<PathBuf>, Stop> {
        let root = self.checkout.root.clone();
        self.remove_old_submodules()?;
        self.check_out_repository(None)?;
        for merge in self.lease.merges() {
            if !self.checkout.repository(&root).merge(&merge.content)? {
                let message = format!("it does not merge cleanly with {:.10}", merge.content);
                return Err(Stop::refusal(message));
            }
        }
        let mut folders = self.check_out_submodules()?;
        let submodules = folders.iter().map(|folder| self.checkout.relative_to_tree(folder));
        self.checkout.contents.submodules = submodules.collect();
        folders.push(root);
        Ok(folders)
    }

    /// git leaves a submodule's files behind when it moves to a commit without that submodule.
    fn remove_old_submodules(&self) -> Result<(), Stop> {
        let checkout = &*self.checkout;
        if checkout.contents.submodules.is_empty() {
            return Ok(());
        }
        let wanted: HashSet<OsString> = (self.submodules()?.iter())
            .map(|link| checkout.relative_to_tree(&checkout.root.join(&link.path)))
            .collect();
        for path in &checkout.contents.submodules {
            if !wanted.contains(path) {
                files::remove_below(&checkout.tree, Path::new(path))?;
                checkout.repository(&checkout.tree.join(path)).remove_saved_index()?;
            }
        }
        Ok(())
    }

    /// Returns their folders.
    fn check_out_submodules(&self) -> Result<Vec<PathBuf>, Stop> {
        let root = &self.checkout.root;
        if !root.join(".gitmodules").is_file() && below::pinned(self.lease).is_none() {
            return Ok(Vec::new());
        }
        let moved = below::moved_submodules(self.lease);
        let mut folders: Vec<PathBuf> = Vec::new();
        for link in self.submodules()? {
            let folder = root.join(&link.path);
            if !files::is_below(root, &link.path) || folder.is_symlink() {
                let message = format!("the submodule {} lies outside the checkout", link.path.display());
                return Err(Stop::refusal(message));
            }
            fs::create_dir_all(&folder)?;
            self.check_out_repository(Some(&link))?;
            // A script's `git submodule update` must not take it back.
            if moved.iter().any(|other| other.path == link.path) {
                let outer = folders.iter().rfind(|outer| folder.starts_with(outer)).unwrap_or(root);
                let path = folder.strip_prefix(outer).expect("it lies inside");
                self.checkout.repository(outer).stage_submodule(path, &link.commit)?;
            }
            folders.push(folder);
        }
        // Some may have been fetched just now.
        git_dir(self.mirror, self.blobs, self.lease, None).link_objects(&root.join(".git"))?;
        Ok(folders)
    }

    fn submodules(&self) -> Result<Vec<Link>, GitError> {
        let (top, moved) = (
            submodule::top(self.mirror, &self.lease.commit),
            below::moved_submodules(self.lease),
        );
        let mut links = submodule::inside(self.mirror, &top, &self.lease.source.empty_submodules, &moved)?;
        links.extend(below::pinned(self.lease));
        Ok(links)
    }

    /// None stands for the root.
    fn check_out_repository(&self, submodule: Option<&Link>) -> Result<(), Stop> {
        let (root, mount) = (&self.checkout.root, self.checkout.mount());
        let folder = submodule.map_or(root.clone(), |link| root.join(&link.path));
        self.checkout.repository(&folder).check_out(&GitDir {
            head: submodule.map_or(&self.lease.commit, |link| &link.commit),
            submodule,
            ..git_dir(self.mirror, self.blobs, self.lease, mount.as_ref())
        })
    }

    /// Whether the tree has files that are neither tracked nor carried.
    fn has_untracked(&self, repositories: &[PathBuf]) -> Result<bool, Stop> {
        let checkout = &*self.checkout;
        let carried: HashSet<PathBuf> = checkout
            .contents
            .carried
            .paths()
            .map(|path| checkout.tree.join(path))
            .collect();
        let is_not_carried = |path: &Path| !carried.contains(path) && !repositories.iter().any(|folder| folder == path);
        for folder in repositories {
            if checkout.repository(folder).has_untracked(is_not_carried)? {
                return Ok(true);
            }
        }
        let mut outside_root = WalkDir::new(&checkout.tree)
            .into_iter()
            .filter_entry(|entry| entry.path() != checkout.root)
            .flatten();
        Ok(outside_root.any(|entry| !entry.file_type().is_dir() && is_not_carried(entry.path())))
    }

    fn apply_patches(&mut self, outcome: &mut Outcome) -> Result<(), Stop> {
        for overlay in self.lease.overlays_of(OverlayKind::Pin) {
            let file = below::rewrite_pin(overlay, &self.checkout.root)?;
            let written = self.checkout.relative_to_tree(&file);
            self.checkout.contents.written.push(written);
        }
        for overlay in self.lease.patches() {
            outcome.phase = Phase::Patch;
            if let Err(stop) = self.apply_patch(overlay) {
                outcome.failed_overlay = Some(overlay.clone());
                return Err(stop);
            }
        }
        Ok(())
    }

    fn apply_patch(&mut self, overlay: &Overlay) -> Result<(), Stop> {
        let Some((text, folder)) = below::patch_of(overlay, self.blobs)? else {
            return Ok(());
        };
        let root: PathBuf = self.checkout.root.join(&folder).components().collect();
        let repository = self.checkout.repository(&root);
        let patch = Patch::new(text, &repository)?;
        for path in patch.paths() {
            let file = root.join(path);
            if !file.is_dir() {
                let written = self.checkout.relative_to_tree(&file);
                self.checkout.contents.written.push(written);
            }
        }
        patch.apply_as(overlay, &self.lease.settings)?;
        for Link { path, commit, .. } in patch.submodule_moves() {
            if let Some(link) = self
                .submodules()?
                .into_iter()
                .find(|link| link.path == folder.join(&path))
            {
                self.check_out_repository(Some(&Link { commit, ..link }))?;
            }
        }
        Ok(())
    }

    fn unpack_artifact(&mut self) -> io::Result<()> {
        if let Some(artifact) = &self.artifact {
            let paths = archive::unpack(artifact, &self.checkout.tree)?;
            let written = &mut self.checkout.contents.written;
            written.extend(paths.into_iter().map(PathBuf::into_os_string));
        }
        Ok(())
    }

    /// `unchanged` are the carried files that the last step did not change.
    fn unpack_carried(&mut self, unchanged: &HashSet<OsString>) -> io::Result<()> {
        let digest = &self.lease.settings.carried;
        let tree = &self.checkout.tree;
        if self.checkout.contents.carried.is_current(digest, tree) {
            return Ok(());
        }
        let carried = Carried::unpack(&self.blobs.path(digest)?, digest, tree)?;
        // A file that the user did not name may be an output of the build, made from another commit's sources.
        for name in &self.lease.settings.unasked {
            if let Some(path) = archive::place_in_tree(self.checkout.root_in_tree(), Path::new(name))
                && carried.paths().any(|unpacked| Path::new(unpacked) == path)
                && !unchanged.contains(path.as_os_str())
            {
                dates::backdate(&tree.join(path))?;
            }
        }
        self.checkout.contents.carried = carried;
        Ok(())
    }
}

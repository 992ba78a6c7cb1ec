//! Bringing the user's own checkout to a lease's commit. Unlike our checkouts, it is never wiped.

use std::fs;
use std::path::{Path, PathBuf};

use polysect_store::blobs::Blobs;
use polysect_store::{archive, files};

use super::below;
use super::dates::Snapshot;
use super::locked::Checkout;
use super::patch::Patch;
use super::repository::Repository;
use crate::in_place::{Borrowed, UserRepository, saved};
use crate::lease::Lease;
use crate::outcome::{FaultKind, Outcome, Phase};
use crate::stop::Stop;

pub struct UpdateInPlace<'a> {
    checkout: &'a mut Checkout,
    lease: &'a Lease,
    blobs: &'a Blobs,
    borrowed: Borrowed,
    /// The files that patches and carried files have written, from the root.
    written: Vec<PathBuf>,
}

impl<'a> UpdateInPlace<'a> {
    pub fn new(
        checkout: &'a mut Checkout,
        user: UserRepository,
        lease: &'a Lease,
        blobs: &'a Blobs,
    ) -> Result<Self, Stop> {
        let cannot_borrow = |why| Stop::fault(FaultKind::Unspecified, format!("--in-place: {why}"));
        let borrowed = Borrowed::take(user).map_err(cannot_borrow)?;
        Ok(Self {
            checkout,
            lease,
            blobs,
            borrowed,
            written: Vec::new(),
        })
    }

    pub fn run(mut self, outcome: &mut Outcome) -> Result<(), Stop> {
        let contents = &mut self.checkout.contents;
        outcome.distance = Some(contents.begin_move(self.lease));
        if outcome.distance != Some(0) {
            contents.leftovers = fastrand::u64(1..);
        }
        outcome.leftovers = contents.leftovers;

        let rewritten = contents
            .written
            .iter()
            .map(Path::new)
            .chain(self.borrowed.record.edited());
        let dates: Vec<Snapshot> = rewritten
            .filter_map(|path| Snapshot::take(self.checkout.root.join(path)))
            .collect();
        self.checkout.save()?;

        self.borrowed.check_out(&self.lease.commit)?;
        let changed = self.apply_overlays(outcome).and_then(|()| self.lay_carried());
        dates.into_iter().try_for_each(Snapshot::restore_date)?;

        self.borrowed.own(&self.written)?;
        self.checkout.contents.written = self.written.into_iter().map(PathBuf::into_os_string).collect();
        self.checkout.save()?;
        changed
    }

    fn apply_overlays(&mut self, outcome: &mut Outcome) -> Result<(), Stop> {
        if self.lease.merges().next().is_some() {
            return Err(Stop::refusal(
                "it must be tested merged with another commit, which --in-place does not do",
            ));
        }
        let user = &self.borrowed.repository;
        let repository = Repository::of_user(user.root.clone(), user.git_dir.clone());
        for overlay in self.lease.patches() {
            let Some((text, _)) = below::patch_of(overlay, self.blobs)? else {
                continue;
            };
            outcome.phase = Phase::Patch;
            outcome.failed_overlay = Some(overlay.clone());
            let patch = Patch::new(text, &repository)?;
            self.borrowed.make_room(patch.paths())?;
            // A new file cannot be made where the user has one, and that one is saved now.
            for path in patch.paths() {
                if self.borrowed.repository.saved_untracked().has(path)
                    && !repository.is_tracked(path)?
                    && !self.written.contains(path)
                {
                    files::remove_below(&self.checkout.root, path)?;
                }
            }
            self.written.extend_from_slice(patch.paths());
            patch.apply_as(overlay, &self.lease.settings)?;
            outcome.failed_overlay = None;
        }
        outcome.phase = Phase::Checkout;
        Ok(())
    }

    /// Most carried files come from this checkout, and are still as they were.
    fn lay_carried(&mut self) -> Result<(), Stop> {
        let settings = &self.lease.settings;
        if settings.carried.is_empty() {
            return Ok(());
        }
        let unpacked = self.borrowed.repository.saved().join("carried").join(&settings.carried);
        if !unpacked.exists() {
            let partial = unpacked.with_extension("partial");
            fs::create_dir_all(&partial)?;
            archive::unpack(&self.blobs.path(&settings.carried)?, &partial)?;
            fs::rename(partial, &unpacked)?;
        }
        let source = unpacked.join(self.lease.root_in_tree());
        let mut wanted = saved::list(&source, Path::new(""))?;
        wanted.retain(|path| {
            let file = self.checkout.root.join(path);
            // A file that the user did not name may be an output of the build.
            let may_be_output = settings.unasked.iter().any(|name| Path::new(name) == path) && file.exists();
            !may_be_output && !saved::are_same(&source.join(path), &file)
        });
        self.borrowed.make_room(&wanted)?;
        for path in wanted
            .into_iter()
            .filter(|path| files::is_below(&self.checkout.root, path))
        {
            let file = saved::with_folders(self.checkout.root.join(&path))?;
            files::copy(&source.join(&path), &file)?;
            super::dates::touch(&file)?;
            self.written.push(path);
        }
        Ok(())
    }
}

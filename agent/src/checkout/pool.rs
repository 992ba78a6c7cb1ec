//! The pool of checkouts: choosing one for a step, and removing those that are no longer used.
//!
//! They lie in `checkouts/GROUP/NUMBER`. A group is one repository with one way of building it, since the files of
//! another kind of build would only be in the way.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use polysect_store::files;
use polysect_text::key;

use super::contents::Contents;
use super::locked::Owner;
use super::locked::{self, Checkout};
use crate::in_place::UserRepository;
use crate::lease::InPlace;
use crate::lease::{Lease, Work};

/// Lets one step of this process choose at a time.
static CHOOSING: Mutex<()> = Mutex::new(());

/// Takes the free checkout that is nearest to the lease's commit, or a new one.
pub(crate) fn take(state_dir: &Path, lease: &Lease) -> io::Result<Checkout> {
    let root_in_tree = lease.root_in_tree();
    let (owner, suffix) = match lease.in_place() {
        Some(InPlace::Itself(root)) => return Checkout::of_user(UserRepository::open(root).map_err(io::Error::other)?),
        Some(InPlace::Copies(root)) => (Owner::UsSeenAt(root.clone()), copies_suffix(&lease.bisect)),
        None => (Owner::Us, String::new()),
    };
    let group_name = format!("{}-{}{suffix}", lease.source.key, &way_of_building(lease)[..8]);
    let group = state_dir.join("checkouts").join(group_name);
    files::private_dir(&group)?;

    let _turn = CHOOSING.lock().unwrap_or_else(PoisonError::into_inner);
    let identity = lease.build_identity();
    let existing = best_first(&group, lease, &identity);
    let numbered = (1u32..).map(|number| group.join(number.to_string()));
    let new = numbered.filter(|folder| !folder.exists());
    for folder in existing.into_iter().chain(new) {
        if let Some(mut checkout) = Checkout::try_open(folder, &root_in_tree, owner.clone())?
            && !is_held(&checkout.contents, lease, &identity)
        {
            checkout.contents.held = None;
            return Ok(checkout);
        }
    }
    unreachable!("there is no last number")
}

/// Each bisect copies the user's checkout anew, since that changes from day to day.
fn copies_suffix(bisect: &str) -> String {
    format!("-copies-{}", key([bisect]))
}

/// Removes the copies of the user's checkout that a bisect has made.
pub fn remove_copies(state_dir: &Path, bisect: &str) -> io::Result<()> {
    let groups = files::list(&state_dir.join("checkouts"));
    let ours = groups
        .iter()
        .filter(|group| group.to_string_lossy().ends_with(&copies_suffix(bisect)));
    ours.for_each(|group| files::remove_or_warn(group));
    Ok(())
}

/// A digest that is equal for steps that can share checkouts.
fn way_of_building(lease: &Lease) -> String {
    let settings = &lease.settings;
    let root_in_tree = lease.root_in_tree();
    // Tests of unpacked artifacts are kept apart from builds.
    let tests_artifact = lease.work == Work::Test;
    let kind = if tests_artifact { "test" } else { "" };
    // If there is no build command, the test does the building.
    let command = if lease.build_line().is_empty() || tests_artifact {
        &settings.test
    } else {
        lease.build_line()
    };
    key([settings.setup.as_str(), command, &root_in_tree.to_string_lossy(), kind])
}

/// The group's checkouts: first those with the build that the lease starts from, then the nearest intact ones.
fn best_first(group: &Path, lease: &Lease, identity: &str) -> Vec<PathBuf> {
    let wanted = lease
        .after
        .as_ref()
        .map_or(identity.to_owned(), |after| after.build_identity());
    let mut folders = files::list(group);
    folders.sort_by_cached_key(|folder| {
        let contents = Contents::read(folder);
        let ready = contents.built == wanted && (!lease.clean || contents.leftovers == 0);
        let distance = contents.position.abs_diff(lease.position);
        (!ready, !contents.intact, distance)
    });
    folders
}

/// Whether a hold keeps this lease from using the checkout.
fn is_held(contents: &Contents, lease: &Lease, identity: &str) -> bool {
    let Some((bisect, held_lease)) = &contents.held else {
        return false;
    };
    if *bisect != lease.bisect {
        // Another bisect's build ahead can be done again. Any other hold is for a person to look at.
        return !contents.prebuilt;
    }
    let built_for_this_lease = contents.prebuilt && contents.built == identity;
    !built_for_this_lease && lease.held.contains(held_lease)
}

/// Removes the checkouts that no step has used for `idle`, except those held for a bisect that `is_open`.
/// Returns the bytes freed.
pub fn free(state_dir: &Path, idle: Duration, is_open: impl Fn(&str) -> bool) -> io::Result<u64> {
    let is_still_held = |folder: &Path| Contents::read(folder).held.is_some_and(|(bisect, _)| is_open(&bisect));
    let mut freed = 0;
    for group in files::list(&state_dir.join("checkouts")) {
        for folder in files::list(&group) {
            let recent = was_used_within(&folder, idle);
            let Some(_lock) = locked::try_lock(&folder)? else {
                continue;
            };
            if !recent && !is_still_held(&folder) {
                let size = files::size(&folder);
                files::remove_or_warn(&folder);
                freed += size.saturating_sub(files::size(&folder));
            }
        }
        // This removes the group only if it is empty.
        let _ = fs::remove_dir(group);
    }
    Ok(freed)
}

fn was_used_within(folder: &Path, time: Duration) -> bool {
    let last_use = fs::metadata(Contents::path(folder)).and_then(|meta| meta.modified());
    last_use.is_ok_and(|last_use| last_use.elapsed().unwrap_or_default() < time)
}

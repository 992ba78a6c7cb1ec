//! The overlays of steps below the culprit. `proto/polysect/v1/spec.proto` has their forms.

use std::fs;
use std::path::{Path, PathBuf};

use polysect_store::blobs::Blobs;
use polysect_store::git::is_hash;
use polysect_store::parts::Parts;
use polysect_store::{files, pin};
use polysect_text::PIN_FOLDER;

use super::submodule::Link;
use crate::lease::{Lease, Overlay, OverlayKind};
use crate::stop::Stop;

fn fields<const N: usize>(overlay: &Overlay) -> Option<[&str; N]> {
    Vec::from_iter(overlay.content.splitn(N, ' ')).try_into().ok()
}

fn misshapen(overlay: &Overlay) -> Stop {
    Stop::refusal(format!("the overlay `{}` cannot be read", overlay.name))
}

/// The submodules that are not at the commits that their outer repositories name.
pub fn moved_submodules(lease: &Lease) -> Vec<Link> {
    let link = |overlay| {
        let [commit, path] = fields(overlay)?;
        is_hash(commit).then(|| Link {
            path: path.into(),
            commit: commit.to_owned(),
            ..Link::default()
        })
    };
    lease.overlays_of(OverlayKind::Link).filter_map(link).collect()
}

/// The pinned dependency, which is checked out like a submodule.
pub fn pinned(lease: &Lease) -> Option<Link> {
    let [commit, _] = fields(lease.overlays_of(OverlayKind::Pin).next()?)?;
    is_hash(commit).then(|| Link {
        path: PIN_FOLDER.into(),
        commit: commit.to_owned(),
        name: PIN_FOLDER.to_owned(),
        url: None,
    })
}

/// Returns the file that it has rewritten.
pub fn rewrite_pin(overlay: &Overlay, root: &Path) -> Result<PathBuf, Stop> {
    let [commit, words, lines, file] = fields(overlay).ok_or_else(|| misshapen(overlay))?;
    let path = root.join(file);
    if !files::is_below(root, Path::new(file)) || path.is_symlink() {
        return Err(Stop::refusal(format!("{file} is not a file in the checkout")));
    }
    let lines: Vec<usize> = lines.split(',').flat_map(str::parse).collect();
    let words: Vec<&str> = words.split(',').collect();
    fs::write(&path, pin::rewrite(&fs::read(&path)?, &lines, &words, commit))?;
    Ok(path)
}

/// The text of any kind of patch, and the folder of its repository. None if it changes nothing.
pub fn patch_of(overlay: &Overlay, blobs: &Blobs) -> Result<Option<(Vec<u8>, PathBuf)>, Stop> {
    let stored = fs::read(blobs.path(overlay.digest())?)?;
    if overlay.kind != OverlayKind::Hunks {
        return Ok(Some((stored, PathBuf::new())));
    }
    let cut = || {
        let [_, runs, folder] = fields(overlay)?;
        let parts = Parts::with_renames(&stored)?;
        let mut chosen = Vec::new();
        for run in runs.split_terminator(',') {
            let (first, last) = run.split_once('-')?;
            let last = last.parse().ok().filter(|&last| last < parts.count())?;
            chosen.extend(first.parse::<usize>().ok()?..=last);
        }
        let is_inside = folder.is_empty() || files::is_plain(folder.as_ref());
        is_inside.then(|| (parts.patch(&chosen), PathBuf::from(folder)))
    };
    let (patch, folder) = cut().ok_or_else(|| misshapen(overlay))?;
    Ok((!patch.is_empty()).then_some((patch, folder)))
}

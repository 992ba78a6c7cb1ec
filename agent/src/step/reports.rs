//! The reports that a step's test writes. No file that was there before the test is ever read.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use polysect_store::report::{self, Error, Place, TestList};
use polysect_store::{blocking, limits};
use polysect_text::bytes;

use super::context::Step;
use crate::lease::Lease;
use crate::stop::Stop;

/// The folder in `BISECT_OUT` that keeps the reports from the checkout.
pub const KEPT_IN: &str = "results";

pub struct Reports {
    lease: Arc<Lease>,
    place: Place,
    /// The folder that the place's path starts at.
    base: PathBuf,
    out: PathBuf,
    /// A folder may hold files of the user's, so its old files are left alone.
    old: HashSet<Stamp>,
}

/// A file with its inode and the time of its last change, which no program can set.
type Stamp = (PathBuf, u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok()?;
    Some((path.to_owned(), file.ino(), file.ctime(), file.ctime_nsec()))
}

/// None without `--results`.
pub fn place(lease: &Lease) -> Result<Option<Place>, Stop> {
    let given = Some(&lease.settings.results).filter(|given| !given.is_empty());
    given
        .map(|given| Place::parse(given).map_err(Stop::refusal))
        .transpose()
}

impl Reports {
    /// Call it before the test runs in `root`.
    pub async fn expect(step: &Step, root: PathBuf) -> Result<Option<Self>, Stop> {
        let Some(place) = place(&step.lease)? else {
            return Ok(None);
        };
        let out = step.folder.out();
        let mut reports = Self {
            lease: step.lease.clone(),
            base: if place.in_out { out.clone() } else { root },
            place,
            out,
            old: HashSet::new(),
        };
        Ok(Some(blocking(move || reports.set_old_aside().map(|()| reports)).await?))
    }

    fn set_old_aside(&mut self) -> io::Result<()> {
        let files = self.place.files(&self.base);
        if self.place.is_folder {
            self.old = files.iter().filter_map(|file| stamp(file)).collect();
            return Ok(());
        }
        // The test may append to it.
        files.iter().try_for_each(fs::remove_file)
    }

    /// What the reports say, packed, or else why nothing does.
    pub fn collect(self) -> Result<Vec<u8>, String> {
        let given = &self.lease.settings.results;
        let mut files = self.place.files(&self.base);
        files.retain(|file| stamp(file).is_some_and(|stamp| !self.old.contains(&stamp)));
        let mut tests = TestList::default();
        let (mut has_report, mut other_file) = (false, None);
        for file in &files {
            let name = file.strip_prefix(&self.base).unwrap_or(file);
            let read = report::read_file(file, &mut tests);
            if read.is_ok() || !self.place.is_folder {
                self.keep(file, name);
            }
            match read {
                Ok(()) => has_report = true,
                // A runner may write other files beside its reports.
                Err(error @ Error::OtherFormat(_)) => other_file = Some(format!("{} {error}", name.display())),
                Err(error) => return Err(format!("{} {error}", name.display())),
            }
        }
        if !has_report {
            return Err(other_file.unwrap_or_else(|| format!("it wrote no report to {given}")));
        }
        if tests.is_empty() && self.lease.tests.is_empty() {
            return Err(format!("{given} lists no test"));
        }
        let report = tests.into_report(&self.lease.tests);
        let packed = report::pack(&report.map_err(|error| format!("{given} {error}"))?);
        if packed.len() as u64 > limits::PACKED_REPORT {
            let limit = bytes(limits::PACKED_REPORT);
            return Err(format!("{given} is past the limit of {limit} for its compressed names"));
        }
        Ok(packed)
    }

    /// Moves a report to the kept files. In the checkout it would pass for a part of the next build.
    fn keep(&self, file: &Path, name: &Path) {
        if file.starts_with(&self.out) {
            return;
        }
        let kept = self.out.join(KEPT_IN).join(name);
        let moved = fs::create_dir_all(kept.parent().unwrap_or(&self.out))
            .and_then(|()| fs::metadata(file))
            .and_then(|size| {
                if size.len() > limits::KEPT {
                    Ok(0)
                } else {
                    fs::copy(file, &kept)
                }
            })
            .and_then(|_| fs::remove_file(file));
        if let Err(error) = moved {
            tracing::warn!("{} was not kept: {error}", file.display());
        }
    }
}

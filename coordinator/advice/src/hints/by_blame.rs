//! Ranks the commits that wrote the code which a stack trace or `--suspect` names.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use polysect_engine::{CommitId, Spec, Suspect};
use polysect_repo::blame::{Blame, Vote};
use polysect_repo::{log, roles};
use polysect_store::mirror::Mirror;

/// A frame names one line, but the cause is just as often in the lines around it.
const LINES_AROUND: u32 = 6;
const MOST_FRAMES: usize = 8;

/// Code to blame.
struct Place {
    path: String,
    /// None for the whole file.
    lines: Option<RangeInclusive<u32>>,
    weight: f64,
}

/// The innermost frame weighs most.
pub fn rank_by_trace(mirror: &Mirror, spec: &Spec, output: &str) -> Result<Vec<(CommitId, f64)>> {
    let blame = Blame::of_mirror(mirror)?;
    let mut frames = blame.frames(spec.bad.as_str(), output)?;
    frames.retain(|frame| !roles::is_auxiliary(&frame.path));
    frames.truncate(MOST_FRAMES);

    let mut places = Vec::new();
    for (frame, depth) in frames.into_iter().zip(1..) {
        let first = frame.line.saturating_sub(LINES_AROUND).max(1);
        let last = frame.line.saturating_add(LINES_AROUND);
        places.push(Place {
            path: frame.path,
            // With `--find fix` the trace is from the older end, and its line numbers do not fit the newer one.
            lines: (!spec.find_fix).then_some(first..=last),
            weight: 1.0 / f64::from(depth),
        });
    }
    rank_authors(&blame, mirror, spec, places)
}

pub fn rank_by_suspects(mirror: &Mirror, spec: &Spec) -> Result<Vec<(CommitId, f64)>> {
    let place = |suspect: &Suspect| Place {
        path: suspect.path.clone(),
        lines: (suspect.first > 0).then_some(suspect.first..=suspect.last),
        weight: 1.0,
    };
    let places = spec.suspects.iter().map(place).collect();
    rank_authors(&Blame::of_mirror(mirror)?, mirror, spec, places)
}

/// Divides each place's weight among the commits of the range that wrote it.
fn rank_authors(blame: &Blame, mirror: &Mirror, spec: &Spec, places: Vec<Place>) -> Result<Vec<(CommitId, f64)>> {
    if places.is_empty() {
        return Ok(Vec::new());
    }
    let (newer, _) = spec.ends();
    let range = log::hashes(mirror, spec)?;
    let in_range = |commit: &str| range.contains(commit);
    // The root keeps a large edit from drowning out a small one.
    let share = |author: &Vote| f64::from(author.votes).sqrt();

    let mut weights = HashMap::<CommitId, f64>::new();
    for place in places {
        let authors = blame.authors(newer.as_str(), &place.path, place.lines, &in_range)?;
        let all_shares: f64 = authors.iter().map(share).sum();
        for author in authors {
            let weight = place.weight * share(&author) / all_shares;
            *weights.entry(author.commit.into()).or_default() += weight;
        }
    }
    let mut ranking: Vec<(CommitId, f64)> = weights.into_iter().collect();
    ranking.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    Ok(ranking)
}

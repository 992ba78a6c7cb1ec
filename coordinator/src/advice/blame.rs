//! Advice from blame: who last wrote the code that a stack trace, or the user, points at.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use polysect_proto::Spec;
use polysect_repo::blame::Blame;
use polysect_store::mirror::Mirror;

/// A frame names one line, and the cause is as often in those around it.
const AROUND: u32 = 6;
const MOST_FRAMES: usize = 8;

/// Each place has one vote, shared out among the commits in the range by their windows.
fn vote(
    blame: &Blame,
    mirror: &Mirror,
    spec: &Spec,
    places: Vec<(String, Option<RangeInclusive<u32>>, f64)>,
) -> anyhow::Result<Vec<(String, f64)>> {
    if places.is_empty() {
        return Ok(Vec::new());
    }
    let range: HashSet<String> = mirror
        .git(["rev-list"])
        .args(crate::range::span(spec))
        .lines()?
        .into_iter()
        .collect();
    let mut weights = HashMap::<String, f64>::new();
    for (path, lines, weight) in places {
        let votes = blame.authors(spec.ends().0, &path, lines, &|commit| range.contains(commit))?;
        let total: f64 = votes.iter().map(|vote| f64::from(vote.votes).sqrt()).sum();
        votes
            .into_iter()
            .for_each(|vote| *weights.entry(vote.commit).or_default() += weight * f64::from(vote.votes).sqrt() / total);
    }
    let mut ranked: Vec<(String, f64)> = weights.into_iter().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    Ok(ranked)
}

pub fn trace(mirror: &Mirror, spec: &Spec, output: &str) -> anyhow::Result<Vec<(String, f64)>> {
    let blame = Blame::open(&mirror.path().join("objects"))?;
    let mut frames = blame.frames(&spec.bad, output)?;
    frames.retain(|frame| !super::paths::is_beside_the_program(&frame.path));
    // With a fix sought, the lines are those of the older end, and only the file carries over.
    let lines = |line: u32| (!spec.find_fix).then(|| line.saturating_sub(AROUND).max(1)..=line.saturating_add(AROUND));
    let places = frames
        .into_iter()
        .take(MOST_FRAMES)
        .zip(1..)
        .map(|(frame, depth)| (frame.path, lines(frame.line), 1.0 / f64::from(depth)));
    vote(&blame, mirror, spec, places.collect())
}

pub fn suspects(mirror: &Mirror, spec: &Spec) -> anyhow::Result<Vec<(String, f64)>> {
    let places = spec.suspects.iter().map(|suspect| {
        (
            suspect.path.clone(),
            (suspect.first > 0).then_some(suspect.first..=suspect.last),
            1.0,
        )
    });
    vote(
        &Blame::open(&mirror.path().join("objects"))?,
        mirror,
        spec,
        places.collect(),
    )
}

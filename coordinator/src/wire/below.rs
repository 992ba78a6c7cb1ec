//! The parts of a status that tell of the search below the culprit.

use polysect_engine::{CommitId, Inside, InsideFinding, Reduced};
use polysect_proto as proto;
use polysect_repo::commits::Commits;
use polysect_store::blobs::Blobs;
use polysect_store::parts::Parts;

use super::status::{LARGEST_PATCH, describe, without_diff};
use super::values::write_optional;

const MOST_PINS_NAMED: usize = 5;

pub fn write_level(inside: &Inside, commits: &Commits) -> proto::Level {
    let mut level = proto::Level {
        path: inside.path.clone(),
        is_pin: inside.is_pin,
        from: inside.from.to_string(),
        to: inside.to.to_string(),
        dropped: inside.are_dropped,
        commits: inside.commits as u32,
        ..Default::default()
    };
    let state = match &inside.finding {
        InsideFinding::Open(left) => {
            level.candidates_left = *left as u32;
            "open"
        }
        InsideFinding::Culprit {
            commit,
            confidence,
            verified,
            needs_outer_change,
        } => {
            level.culprit = Some(without_diff(describe(commit, commits)));
            (level.confidence, level.verified) = (*confidence, *verified);
            level.needs_outer_change = *needs_outer_change;
            "found"
        }
        InsideFinding::Innocent => "innocent",
        InsideFinding::Stopped(stop) => {
            level.message = stop.to_string();
            "stopped"
        }
    };
    state.clone_into(&mut level.state);
    level
}

pub fn write_hunks(reduced: &Reduced, blobs: &Blobs) -> proto::Hunks {
    let state = match reduced.stop {
        _ if reduced.is_open => "open",
        Some(_) => "stopped",
        None => "found",
    };
    let mut hunks = proto::Hunks {
        path: reduced.path.clone(),
        base: reduced.base.to_string(),
        count: reduced.hunks.len() as u32,
        total: reduced.total as u32,
        state: state.to_owned(),
        verified: reduced.verified,
        message: write_optional(reduced.stop.as_ref()),
        ..Default::default()
    };
    if !reduced.is_open
        && let Ok(diff) = blobs.path(&reduced.digest).and_then(std::fs::read)
        && let Some(parts) = Parts::with_renames(&diff)
    {
        let paths = parts.paths();
        hunks.files = reduced.hunks.iter().map(|&hunk| paths[hunk].clone()).collect();
        hunks.files.dedup();
        hunks.diff = Some(parts.patch(&reduced.hunks))
            .filter(|patch| patch.len() < LARGEST_PATCH)
            .unwrap_or_default();
    }
    hunks
}

/// For the pins that the culprit moves, and that the user has not named.
pub fn pin_notes(culprit: &CommitId, spec: &proto::Spec, commits: &Commits) -> Vec<proto::Note> {
    let moves = commits.describe(culprit).pins.into_iter();
    let unnamed = moves.filter(|moved| spec.pins.iter().all(|pin| pin.file != moved.file));
    let note = |moved: polysect_repo::pins::Moved| {
        let value = format!("{}={}", moved.file, moved.url.as_deref().unwrap_or("URL"));
        proto::Note {
            kind: "pin-moved".to_owned(),
            message: format!(
                "the culprit moves a pin in {}. To search inside that dependency: polysect resume --pin {}",
                moved.file,
                shell_words::quote(&value)
            ),
        }
    };
    unnamed.take(MOST_PINS_NAMED).map(note).collect()
}

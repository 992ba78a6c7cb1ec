//! Ranks commits by the words that they share with the symptom.

use std::io;

use anyhow::Result;
use polysect_engine::{CommitId, Spec};
use polysect_repo::log::{self, Entry, Log};
use polysect_repo::roles;
use polysect_store::mirror::Mirror;

use crate::words::{Counts, Query};

const MOST_RANKED: usize = 300;
/// In a larger range, only the diffs of the likeliest commits are read.
const MOST_READ_IN_FULL: usize = 4000;
const LIKELIEST_READ: usize = 1000;
/// The factor for a commit that changes only docs, tests and the like.
const AUXILIARY_FACTOR: f64 = 0.25;

#[derive(Default)]
struct Commit {
    id: CommitId,
    message: Counts,
    paths: Counts,
    changes: Counts,
    changes_the_program: bool,
}

/// The likeliest commits with their weights. With `deep`, diffs are read as well as messages and paths.
pub fn rank(mirror: &Mirror, spec: &Spec, query: &Query, deep: bool) -> Result<Vec<(CommitId, f64)>> {
    let mut log = Log {
        mirror,
        spec,
        only: None,
        with_changes: false,
    };
    let likeliest: Vec<CommitId>;
    if deep && log::count(mirror, spec)? > MOST_READ_IN_FULL {
        let by_messages = scores(&log, query)?.into_iter().map(|(commit, _)| commit);
        likeliest = by_messages.take(LIKELIEST_READ).collect();
        log.only = Some(&likeliest);
    }
    log.with_changes = deep;

    let mut ranking = scores(&log, query)?;
    ranking.retain(|(_, score)| *score > 0.0);
    ranking.truncate(MOST_RANKED);
    // A score means different things in different ranges, so the weight also falls with the rank.
    for ((_, score), rank) in ranking.iter_mut().zip(1..) {
        *score = *score * *score / f64::from(rank);
    }
    Ok(ranking)
}

/// Every commit of the log with its score, the highest first.
fn scores(log: &Log, query: &Query) -> io::Result<Vec<(CommitId, f64)>> {
    let commits = read(log, query)?;
    let messages = query.scores(commits.iter().map(|commit| &commit.message));
    let paths = query.scores(commits.iter().map(|commit| &commit.paths));
    let changes = query.scores(commits.iter().map(|commit| &commit.changes));

    let mut scores = Vec::new();
    for (index, commit) in commits.into_iter().enumerate() {
        let mut score = messages[index] + paths[index] + changes[index];
        if !commit.changes_the_program {
            score *= AUXILIARY_FACTOR;
        }
        scores.push((commit.id, score));
    }
    scores.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(scores)
}

fn read(log: &Log, query: &Query) -> io::Result<Vec<Commit>> {
    let mut commits: Vec<Commit> = Vec::new();
    log.read(|entry| match (entry, commits.last_mut()) {
        (Entry::Commit(id), _) => commits.push(Commit {
            id,
            ..Commit::default()
        }),
        (Entry::Message(line), Some(commit)) => query.count_into(&mut commit.message, line),
        (Entry::Change(line), Some(commit)) => query.count_into(&mut commit.changes, line),
        (Entry::Path(path), Some(commit)) => {
            query.count_into(&mut commit.paths, path);
            commit.changes_the_program = commit.changes_the_program || !roles::is_auxiliary(path);
        }
        (_, None) => {}
    })?;
    Ok(commits)
}

//! The parts of a status that tell of several culprits.

use polysect_engine::{Cause, Grid, GridRow, Tally, Unexplained};
use polysect_proto as proto;
use polysect_repo::commits::Commits;

use super::status::{describe, revert_word, shift, without_diff};
use super::values::{write_commits, write_optional};

pub fn write_cause(cause: Cause, commits: &Commits) -> proto::Cause {
    proto::Cause {
        commit: Some(without_diff(describe(&cause.commit, commits))),
        tests: write_names(cause.tests),
        confidence: cause.confidence,
        verified: cause.verified,
        at_culprit: Some(write_tally(cause.at_culprit)),
        at_parents: Some(write_tally(cause.at_parents)),
        message: cause.message.to_owned(),
        reverted: write_commits(&cause.reverted),
        step: cause.shift.map(shift),
        revert: write_optional(cause.revert.map(revert_word).as_ref()),
    }
}

pub fn write_unexplained(unexplained: Unexplained) -> proto::Unexplained {
    proto::Unexplained {
        tests: write_names(unexplained.tests),
        reason: unexplained.why.reason().to_owned(),
        message: unexplained.why.message(),
    }
}

pub fn write_grid(grid: Grid) -> proto::Grid {
    let row = |row: GridRow| proto::GridRow {
        test: row.test.to_owned(),
        tests: row.tests as u32,
        standing: row.standing.to_owned(),
        culprit: write_optional(row.culprit.as_ref()),
        cells: row.cells.into_iter().map(write_tally).collect(),
    };
    proto::Grid {
        commits: write_commits(&grid.commits),
        rows: grid.rows.into_iter().map(row).collect(),
        rows_left_out: grid.rows_left_out as u32,
    }
}

fn write_names(names: Vec<&str>) -> Vec<String> {
    names.into_iter().map(str::to_owned).collect()
}

pub fn write_tally(tally: Tally) -> proto::Tally {
    proto::Tally {
        passed: tally.passed as u32,
        failed: tally.failed as u32,
        missing: tally.missing as u32,
    }
}

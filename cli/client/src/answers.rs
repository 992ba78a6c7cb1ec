//! Sends a person's answer to a bisect: a mark, a retry or an undo.

use anyhow::Result;
use polysect_proto::answer::Kind;
use polysect_proto::{Answer, AnswerRequest, Connection, Status};

pub async fn send(connection: &Connection, id: &str, kind: Kind, commit: &str) -> Result<Status> {
    send_for_tests(connection, id, kind, commit, &[]).await
}

/// The same, for some of a suite's tests.
pub async fn send_for_tests(
    connection: &Connection,
    id: &str,
    kind: Kind,
    commit: &str,
    tests: &[String],
) -> Result<Status> {
    let answer = Answer {
        kind: kind.into(),
        commit: commit.to_owned(),
        tests: tests.to_vec(),
    };
    let request = AnswerRequest {
        id: id.to_owned(),
        answer: Some(answer),
    };
    Ok(connection.bisects().answer(request).await?.into_inner())
}

/// The kind of answer that a word such as `good` or `undo` stands for.
pub fn kind(word: &str) -> Option<Kind> {
    let kinds = [Kind::Good, Kind::Bad, Kind::Skip, Kind::Retry, Kind::Undo];
    kinds.into_iter().find(|kind| kind.word() == word)
}

/// The marks that make a commit the culprit.
pub struct Boundary {
    pub culprit: Kind,
    pub parent: Kind,
}

impl Boundary {
    pub fn new(find_fix: bool) -> Self {
        let (culprit, parent) = if find_fix {
            (Kind::Good, Kind::Bad)
        } else {
            (Kind::Bad, Kind::Good)
        };
        Self { culprit, parent }
    }
}

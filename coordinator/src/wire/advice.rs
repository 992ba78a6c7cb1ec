//! Hints and opinions.

use polysect_engine::{Chat, Hint, HintSource, LeaseId, Opinion, Topic, TopicKind};
use polysect_proto as proto;
use polysect_proto::opinion::Kind;

use super::values::{
    MARKS, Table, Unknown, by_word, nonzero, read_commits, read_optional, write_commits, write_optional,
};

const TOPIC_KINDS: Table<TopicKind, Kind> = Table {
    what: "kind of opinion",
    rows: &[
        (TopicKind::Range, Kind::Range),
        (TopicKind::Commit, Kind::Commit),
        (TopicKind::Shortlist, Kind::Shortlist),
        (TopicKind::Failure, Kind::Failure),
    ],
};

pub fn read_hint(hint: proto::Hint) -> Result<Hint, Unknown> {
    Ok(Hint {
        source: by_word("source of hints", &hint.source, &HintSource::ALL, HintSource::word)?,
        key: hint.key,
        ranking: read_commits(&hint.commits).into_iter().zip(hint.weights).collect(),
    })
}

pub fn write_hint(hint: &Hint) -> proto::Hint {
    let (commits, weights) = hint
        .ranking
        .iter()
        .map(|(commit, weight)| (commit.to_string(), *weight))
        .unzip();
    proto::Hint {
        source: hint.source.word().to_owned(),
        key: hint.key.clone(),
        commits,
        weights,
    }
}

pub fn read_opinion(opinion: proto::Opinion) -> Result<Opinion, Unknown> {
    let topic = Topic {
        kind: TOPIC_KINDS.read(opinion.kind)?,
        key: opinion.key,
        commit: opinion.commit.into(),
        base: read_optional(opinion.base),
        lease: nonzero(opinion.lease).map(LeaseId),
    };
    Ok(Opinion {
        topic,
        mark: MARKS.read(opinion.verdict)?,
        confidence: opinion.confidence,
        reasoning: opinion.reasoning,
        fix: opinion.fix,
        shortlist: read_commits(&opinion.shortlist),
        left_out: opinion.left_out,
        too_wide: opinion.too_wide,
        error: opinion.error,
        fatal: opinion.fatal,
        too_long: opinion.too_long,
        requests: opinion.requests,
        prompt_tokens: opinion.prompt_tokens,
        completion_tokens: opinion.completion_tokens,
        diff: opinion.diff,
        chat: opinion.chat.map(read_chat),
    })
}

pub fn write_opinion(opinion: Opinion) -> proto::Opinion {
    let topic = opinion.topic;
    proto::Opinion {
        kind: TOPIC_KINDS.write(topic.kind).into(),
        key: topic.key,
        commit: topic.commit.to_string(),
        base: write_optional(topic.base.as_ref()),
        lease: topic.lease.map_or(0, |lease| lease.0),
        verdict: MARKS.write(opinion.mark).into(),
        confidence: opinion.confidence,
        reasoning: opinion.reasoning,
        fix: opinion.fix,
        shortlist: write_commits(&opinion.shortlist),
        left_out: opinion.left_out,
        too_wide: opinion.too_wide,
        error: opinion.error,
        fatal: opinion.fatal,
        too_long: opinion.too_long,
        requests: opinion.requests,
        prompt_tokens: opinion.prompt_tokens,
        completion_tokens: opinion.completion_tokens,
        diff: opinion.diff,
        chat: opinion.chat.map(write_chat),
    }
}

pub fn read_chat(proto::Chat { system, user }: proto::Chat) -> Chat {
    Chat { system, user }
}

pub fn write_chat(Chat { system, user }: Chat) -> proto::Chat {
    proto::Chat { system, user }
}

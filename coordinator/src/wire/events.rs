//! Events, as the journal stores them. `golden/events.txt` pins their bytes.

use polysect_engine::{
    Amendment, Answer, AnswerKind, Channel, CommitId, Dated, Event, Frame, Halt, Halted, Lease, LeaseId, Mark, Place,
    Reread,
};
use polysect_proto as proto;
use polysect_proto::event::What;

use super::values::{
    Table, Unknown, WORKS, by_word, read_commits, read_optional, read_overlay, write_commits, write_optional,
    write_overlay,
};
use super::{advice, outcome, spec};

/// Gives a commit's subject.
pub type Subjects<'a> = &'a dyn Fn(&CommitId) -> String;

const ANSWER_KINDS: Table<AnswerKind, proto::answer::Kind> = Table {
    what: "kind of answer",
    rows: &[
        (AnswerKind::Mark(Mark::Good), proto::answer::Kind::Good),
        (AnswerKind::Mark(Mark::Bad), proto::answer::Kind::Bad),
        (AnswerKind::Skip, proto::answer::Kind::Skip),
        (AnswerKind::Retry, proto::answer::Kind::Retry),
        (AnswerKind::Undo, proto::answer::Kind::Undo),
    ],
};

pub fn read(what: What) -> Result<Event, Unknown> {
    Ok(match what {
        What::Spec(new) => Event::Spec(spec::read(&new)?),
        What::Grant(grant) => Event::Lease(read_lease(grant)?),
        What::Report(report) => Event::Report(outcome::read_report(report)),
        What::Answer(answer) => Event::Answer(read_answer(answer)?),
        What::Resumed(resumed) => Event::Resumed(resumed.again.into_iter().map(LeaseId).collect()),
        What::Cancelled(_) => Event::Cancelled,
        What::Halted(halt) => Event::Halted(read_halt(halt)),
        What::Reread(report) => {
            let report = outcome::read_report(report);
            Event::Reread(Reread {
                lease: report.lease,
                readings: report.outcome.readings,
            })
        }
        What::Amendment(amendment) => Event::Amendment(read_amendment(amendment)?),
        What::Distrusted(content) => Event::Distrusted(content),
        What::Announced(name) => Event::Announced(name),
        What::Delivered(channel) => Event::Delivered(by_word(
            "channel",
            &channel,
            &[Channel::Notify, Channel::Webhook],
            Channel::word,
        )?),
        What::Hint(hint) => Event::Hint(advice::read_hint(hint)?),
        What::Opinion(opinion) => Event::Opinion(advice::read_opinion(opinion)?.into()),
    })
}

pub fn write(dated: &Dated, subjects: Subjects) -> proto::Event {
    let what = match &dated.event {
        Event::Spec(new) => What::Spec(spec::write(new)),
        Event::Lease(lease) => What::Grant(write_lease(lease)),
        Event::Report(report) => What::Report(outcome::write_report(report)),
        Event::Answer(answer) => What::Answer(proto::Answer {
            kind: ANSWER_KINDS.write(answer.kind).into(),
            commit: answer.commit.to_string(),
            tests: answer.tests.clone(),
        }),
        Event::Resumed(again) => What::Resumed(proto::Resumed {
            again: again.iter().map(|lease| lease.0).collect(),
        }),
        Event::Cancelled => What::Cancelled(proto::Empty {}),
        Event::Halted(halted) => What::Halted(write_halt(halted, subjects)),
        Event::Reread(reread) => {
            let outcome = proto::Outcome {
                readings: outcome::write_readings(&reread.readings),
                ..Default::default()
            };
            What::Reread(proto::Report {
                lease: reread.lease.0,
                outcome: Some(outcome),
            })
        }
        Event::Amendment(amendment) => What::Amendment(write_amendment(amendment)),
        Event::Distrusted(content) => What::Distrusted(content.clone()),
        Event::Announced(name) => What::Announced(name.clone()),
        Event::Delivered(channel) => What::Delivered(channel.word().to_owned()),
        Event::Hint(hint) => What::Hint(advice::write_hint(hint)),
        Event::Opinion(opinion) => What::Opinion(advice::write_opinion((**opinion).clone())),
    };
    proto::Event {
        at: dated.at,
        what: Some(what),
    }
}

pub fn read_answer(answer: proto::Answer) -> Result<Answer, Unknown> {
    Ok(Answer {
        kind: ANSWER_KINDS.read(answer.kind)?,
        commit: answer.commit.into(),
        tests: answer.tests,
    })
}

fn read_lease(grant: proto::Grant) -> Result<Lease, Unknown> {
    let overlays = grant.frame_overlays.into_iter().map(read_overlay);
    let overlays = overlays.collect::<Result<_, _>>()?;
    Ok(Lease {
        frame: read_optional(grant.frame_commit).map(|commit| Frame { commit, overlays }),
        id: LeaseId(grant.lease),
        agent: grant.agent.into(),
        rig: read_optional(grant.rig),
        work: WORKS.read(grant.work)?,
        commit: grant.commit.into(),
        overlays: grant.overlays.into_iter().map(read_overlay).collect::<Result<_, _>>()?,
        clean: grant.clean,
        artifact: grant.artifact,
        build_key: grant.build_key,
        test_key: grant.test_key,
    })
}

fn write_lease(lease: &Lease) -> proto::Grant {
    let frame = lease.frame.clone().unwrap_or_default();
    proto::Grant {
        frame_commit: frame.commit.to_string(),
        frame_overlays: frame.overlays.iter().map(write_overlay).collect(),
        lease: lease.id.0,
        agent: lease.agent.to_string(),
        rig: write_optional(lease.rig.as_ref()),
        work: WORKS.write(lease.work).into(),
        commit: lease.commit.to_string(),
        overlays: lease.overlays.iter().map(write_overlay).collect(),
        clean: lease.clean,
        artifact: lease.artifact.clone(),
        build_key: lease.build_key.clone(),
        test_key: lease.test_key.clone(),
    }
}

fn read_halt(halt: proto::Halt) -> Halted {
    let place = Place {
        commit: read_optional(halt.commit),
        worker: read_optional(halt.worker),
        folder: halt.folder,
        tail: halt.tail,
    };
    Halt::Recorded {
        reason: halt.reason,
        message: halt.message,
    }
    .at(place)
}

pub fn write_halt(halted: &Halted, subjects: Subjects) -> proto::Halt {
    let place = &halted.place;
    proto::Halt {
        reason: halted.halt.reason().to_owned(),
        commit: write_optional(place.commit.as_ref()),
        message: halted.message(),
        subject: place.commit.as_ref().map(subjects).unwrap_or_default(),
        tail: place.tail.clone(),
        worker: write_optional(place.worker.as_ref()),
        folder: place.folder.clone(),
    }
}

fn read_amendment(amendment: proto::Amendment) -> Result<Amendment, Unknown> {
    Ok(Amendment {
        overlay: read_overlay(amendment.overlay.unwrap_or_default())?,
        commits: read_commits(&amendment.commits),
        origin: amendment.origin.into(),
        parent: read_optional(amendment.parent),
        files: amendment.files,
    })
}

fn write_amendment(amendment: &Amendment) -> proto::Amendment {
    proto::Amendment {
        overlay: Some(write_overlay(&amendment.overlay)),
        commits: write_commits(&amendment.commits),
        origin: amendment.origin.to_string(),
        parent: write_optional(amendment.parent.as_ref()),
        files: amendment.files.clone(),
    }
}

//! What the engine asks its caller to do.

use std::sync::Arc;

use crate::event::{Dated, Frame, Lease, Turn};
use crate::ids::CommitId;
use crate::ids::{AdviceId, BisectId, CallId, LeaseId, StreamId, Time, WorkerName};
use crate::inquiries::lookups::Lookup;
use crate::opinion::{HintRequest, ModelQuestion};
use crate::reply::Reply;
use crate::spec::Overlay;
use crate::spec::{Channel, Spec};
use crate::stored_build::StoredBuild;

/// The caller must have the records on disk before it carries out any action.
#[derive(Debug, Default)]
#[must_use]
pub struct Effects {
    pub records: Vec<Record>,
    pub actions: Vec<Action>,
    /// When the engine next needs a tick, if nothing else happens.
    pub wake_at: Time,
}

impl Effects {
    pub(crate) fn wake_by(&mut self, time: Option<Time>) {
        self.wake_at = self.wake_at.min(time.unwrap_or(Time::MAX));
    }

    /// Adds the effects of a later input.
    pub fn append(&mut self, later: Self) {
        self.records.extend(later.records);
        self.actions.extend(later.actions);
        self.wake_at = later.wake_at;
    }
}

#[derive(Debug)]
pub enum Record {
    Event {
        bisect: BisectId,
        turn: Turn,
        event: Dated,
    },
    /// For other bisects with this build key.
    Build {
        key: String,
        build: StoredBuild,
    },
}

#[derive(Debug)]
pub enum Action {
    /// If the stream has gone, drop the message: the agent's next Hello makes up for it.
    Send {
        agent: WorkerName,
        stream: StreamId,
        message: ToAgent,
    },
    /// The agent has been silent for too long.
    Disconnect {
        agent: WorkerName,
        stream: StreamId,
    },
    /// The bisect's status has changed.
    Publish(BisectId),
    Reply {
        call: CallId,
        bisect: BisectId,
        reply: Reply,
    },
    /// Read from the repository, and give the answer as an input.
    LookUp {
        bisect: BisectId,
        lookup: Lookup,
    },
    /// Get advice, and give it as an input.
    Advise(Errand),
    StopAdvice(AdviceId),
    /// Tell people of a halt or the end, and say so with an input.
    Announce(Announcement),
    /// Artifacts have been added, so old ones may have to go.
    EvictArtifacts,
}

#[derive(Clone, Debug)]
pub enum ToAgent {
    Lease(Box<Assignment>),
    Cancel(LeaseId),
    /// The report is on disk. With `hold`, the checkout must stay as it is.
    Receipt {
        lease: LeaseId,
        hold: bool,
    },
}

/// A lease, with all that the agent needs to run its step.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub bisect: BisectId,
    pub spec: Arc<Spec>,
    pub lease: Lease,
    /// For the test of an artifact: the leftovers that it was built on.
    pub leftovers: u64,
    /// The commit's place in the range, to find the nearest checkout.
    pub position: u32,
    /// The bisect's leases whose checkouts must still be held.
    pub held: Vec<LeaseId>,
    pub reuse: Reuse,
    /// The tests of a suite that are still open. Empty means all.
    pub tests: Vec<String>,
}

/// What a step does with the builds that are in its agent's checkouts.
#[derive(Clone, Debug)]
pub struct Reuse {
    /// If one is this very build, it may be tested as it is.
    pub same_build: bool,
    /// The build must be made over one of this commit, with these overlays.
    pub after: Option<(CommitId, Vec<Overlay>)>,
    /// As in a lease, for `after`.
    pub after_frame: Option<Frame>,
}

#[derive(Debug)]
pub struct Errand {
    pub id: AdviceId,
    pub bisect: BisectId,
    pub spec: Arc<Spec>,
    /// The number, from 1, of a step whose output shows the bad end's failure.
    pub failure: Option<usize>,
    pub task: Task,
}

#[derive(Debug)]
pub enum Task {
    Hint(HintRequest),
    Ask(Box<ModelQuestion>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Announcement {
    pub bisect: BisectId,
    /// Identifies the halt, the new culprits or the end.
    pub name: String,
    pub channel: Channel,
}

/// Starts the name of an announcement of new culprits. Their hashes follow.
pub(crate) const NEW_CULPRITS: &str = "culprit ";

impl Announcement {
    /// Empty unless it tells of culprits that were proved while the bisect goes on.
    pub fn new_culprits(&self) -> Vec<CommitId> {
        culprits_named_in(&self.name).collect()
    }
}

pub(crate) fn culprits_named_in(name: &str) -> impl Iterator<Item = CommitId> {
    let hashes = name.strip_prefix(NEW_CULPRITS).unwrap_or_default();
    hashes.split_whitespace().map(CommitId::from)
}

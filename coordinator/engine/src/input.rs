//! What the engine's caller tells it.

use std::collections::HashSet;
use std::sync::Arc;

use crate::bisect::earlier::EarlierAnswer;
use crate::effects::Announcement;
use crate::event::{Answer, Report, Reread};
use crate::hello::Hello;
use crate::ids::{AdviceId, BisectId, CallId, LeaseId, StreamId, WorkerName};
use crate::inquiries::lookups::{LookedUp, Lookup};
use crate::ledger::Ledger;
use crate::opinion::{Hint, Opinion};
use crate::outcome::Phase;
use crate::space::range::Range;
use crate::spec::Spec;
use crate::stored_build::StoredBuild;

pub enum Input {
    /// Plan, and do whatever is due. Give one after each batch of other inputs, and at `Effects::wake_at`.
    Tick,
    /// Take up a bisect whose events are in the journal. Nothing happens if the engine has it already.
    Load(Box<Load>),
    Unload(BisectId),
    Call {
        call: CallId,
        bisect: BisectId,
        command: Command,
    },

    /// It replaces any agent of the same name, so ask `Queries::has_namesake` first.
    Joined {
        stream: StreamId,
        hello: Box<Hello>,
    },
    Heartbeat {
        agent: WorkerName,
        stream: StreamId,
        steps: Vec<StepProgress>,
    },
    Report {
        agent: WorkerName,
        report: Report,
    },
    Left {
        agent: WorkerName,
        stream: StreamId,
    },
    /// The agent will not come back.
    Forget(WorkerName),
    /// A drained worker finishes its steps, and gets no more.
    SetDrained {
        worker: WorkerName,
        drained: bool,
    },
    /// While paused, the engine starts no steps.
    SetPaused(bool),

    LookedUp {
        bisect: BisectId,
        lookup: Lookup,
        answer: LookedUp,
    },
    Advised {
        bisect: BisectId,
        id: AdviceId,
        advice: Advice,
    },
    /// The channel has been told, or given up on.
    Delivered(Announcement),
    /// Those of `Queries::artifacts` that are no longer stored.
    MissingArtifacts(HashSet<String>),
}

pub struct Load {
    pub id: BisectId,
    pub ledger: Ledger,
    /// The range of the ledger's spec.
    pub range: Range,
    /// What other bisects with the same build key have built.
    pub builds: Vec<StoredBuild>,
    /// Whether advice may be sought. A command that only looks at a bisect must not spend money on a model.
    pub consults: bool,
    /// Whether the ledger's running steps have ended with the process that ran them.
    pub steps_are_lost: bool,
    /// The answer, if the bisect had ended when it was last saved.
    pub earlier: Option<EarlierAnswer>,
}

pub enum Command {
    /// Changes nothing. The reply comes once the status is up to date.
    Look,
    /// The commit may be the start of a hash. If it is empty, the halted commit is meant.
    Answer(Answer),
    Resume(Option<Box<NewSpec>>),
    Cancel,
}

pub struct NewSpec {
    pub spec: Arc<Spec>,
    pub range: Range,
    /// As in `Load`.
    pub builds: Vec<StoredBuild>,
    /// What the spec's new patterns find in the stored logs.
    pub rereads: Vec<Reread>,
}

pub struct StepProgress {
    pub lease: LeaseId,
    pub phase: Phase,
    pub tail: String,
    /// Its agent has been told to stop.
    pub leaving: bool,
}

pub enum Advice {
    Hint(Hint),
    Opinion(Box<Opinion>),
    /// The errand was not run. The engine sends another if it still wants advice.
    None,
}

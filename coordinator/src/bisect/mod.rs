//! One bisect: its events, what they imply, and what it would have workers do next.

mod advised;
mod ahead;
mod answers;
mod consulting;
mod facts;
#[cfg(test)]
mod golden;
mod halts;
mod health;
mod hunks;
mod judge;
mod ledger;
mod misfits;
mod notes;
mod overlays;
mod pace;
mod pictures;
mod plan;
mod planner;
mod repair;
mod standing;
mod status;
mod trials;

use indexmap::IndexSet;
use polysect_proto::event::What;
use polysect_proto::{Event, Spec};
use polysect_search::{Node, Side, WorkerId};
use polysect_store::blobs::Blobs;
use polysect_text::key;

pub use answers::Change;
pub use ledger::{Ledger, Step};
pub use plan::Seat;
pub use standing::Standing;

use crate::journal::{Journal, JournalError, StoredBuild};
use crate::range::Range;
use standing::View;

/// Where patches and builds are kept.
#[derive(Clone)]
pub struct Stores {
    pub blobs: Blobs,
    pub artifacts: Blobs,
}

pub struct Bisect {
    pub id: String,
    pub ledger: Ledger,
    range: Range,
    stores: Stores,
    /// Digests of the parts of the spec that a build and a test depend on.
    build_key: String,
    test_key: String,
    /// What other bisects have built in the same way.
    borrowed: Vec<StoredBuild>,
    /// A worker's number in the search is its place here.
    names: IndexSet<String>,
    /// The workers that could run a test now.
    testers: Vec<WorkerId>,
    builders: Vec<WorkerId>,
    view: Option<View>,
    outdated: bool,
    /// The view has changed since the scheduler last looked.
    news: bool,
    diffs: hunks::Diffs,
    advice: advised::Advice,
    /// Since when free slots have been waiting for steps that are about to end.
    holding: Option<u64>,
    /// Whether advice may be sought. A command that only looks at a local bisect must not spend on a model.
    pub consults: bool,
    /// Why no worker can serve it.
    pub waiting: String,
}

fn keys(spec: &Spec) -> (String, String) {
    let (steps, placement) = (spec.steps(), spec.placement());
    let lists = [&steps.artifacts, &steps.scripts, &placement.build_on].map(key);
    // Paths in an artifact start with the checkout's own name, and two clones may differ in that.
    let root = polysect_store::archive::root_in_tree(&spec.source().name, steps.depth)
        .to_string_lossy()
        .into_owned();
    let build = key([
        &spec.source().key,
        &root,
        &steps.setup,
        &steps.build,
        &steps.build_inputs,
    ]
    .into_iter()
    .chain(&lists));
    let place = [key(&placement.test_on), placement.rigs.to_string()];
    (
        build,
        key([
            &steps.test,
            &steps.picture,
            &steps.carried,
            &steps.install,
            &steps.reboot,
            &steps.rig_runs,
        ]
        .into_iter()
        .chain(&place)),
    )
}

impl Bisect {
    /// `range` must be that of the ledger's spec.
    pub fn new(
        id: String,
        ledger: Ledger,
        range: Range,
        stores: Stores,
        journal: &Journal,
    ) -> Result<Self, JournalError> {
        let (build_key, test_key) = keys(&ledger.spec);
        let borrowed = if ledger.spec.check.is_empty() {
            journal.builds(&build_key)?
        } else {
            Vec::new()
        };
        let mut names = IndexSet::new();
        for step in &ledger.steps {
            number(&mut names, step.grant.worker());
        }
        let (testers, diffs, waiting) = Default::default();
        Ok(Self {
            id,
            ledger,
            range,
            stores,
            build_key,
            test_key,
            borrowed,
            names,
            testers,
            builders: Vec::new(),
            view: None,
            outdated: true,
            news: false,
            diffs,
            advice: Default::default(),
            holding: None,
            consults: false,
            waiting,
        })
    }

    pub fn spec(&self) -> &Spec {
        &self.ledger.spec
    }

    /// Writes the event to the journal, and only then acts on it.
    pub fn record(&mut self, journal: &mut Journal, at: u64, what: What) -> Result<(), JournalError> {
        let event = Event { at, what: Some(what) };
        journal.append(&self.id, self.ledger.turns, &event)?;
        match &event.what {
            Some(What::Grant(grant)) if self.ledger.index(grant.lease).is_none() => {
                number(&mut self.names, grant.worker());
            }
            Some(What::Announced(_) | What::Delivered(_)) => {}
            _ => self.outdated = true,
        }
        self.ledger.apply(event);
        Ok(())
    }

    /// Works out where the bisect stands, if anything has happened.
    pub fn refresh(&mut self, journal: &mut Journal, now: u64) -> Result<(), JournalError> {
        self.outdated |= self.is_open() && self.overrun(now).is_some();
        if !self.outdated {
            return Ok(());
        }
        self.range.search.set_patience(self.patience());
        loop {
            let facts = self.facts();
            self.take_advice(&facts);
            match self.derive(facts, now) {
                Ok(view) => break self.view = Some(view),
                Err(decision) => self.record(journal, now, *decision)?,
            }
        }
        (self.outdated, self.news) = (false, true);
        Ok(())
    }

    /// Whether a refresh would change anything.
    pub fn has_news(&self) -> bool {
        self.outdated || self.news
    }

    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.news)
    }

    /// Names the halt or the end that the bisect is at, if anyone is to be told of it.
    pub fn announcement(&self) -> Option<String> {
        let what = match self.standing() {
            _ if self.spec().notify.is_empty() && self.spec().webhook.is_empty() => return None,
            Standing::Open | Standing::Checked => return None,
            Standing::Found { culprit, .. } => self.range.hash(*culprit),
            Standing::Halted(halt) => format!("{} {}", halt.reason, halt.commit),
            Standing::Ambiguous { .. } | Standing::Cancelled => String::new(),
        };
        Some(format!("{} {what} {}", self.state().word(), self.ledger.attended()))
    }

    /// A step that was granted since the last result has no entry in the view.
    fn view(&self) -> &View {
        self.view.as_ref().expect("refreshed before use")
    }

    pub fn standing(&self) -> &Standing {
        &self.view().standing
    }

    pub fn is_open(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.standing == Standing::Open)
    }

    fn worker(&self, name: &str) -> WorkerId {
        WorkerId(self.names.get_index_of(name).unwrap_or(self.names.len()) as u32)
    }

    fn name(&self, worker: WorkerId) -> &str {
        &self.names[worker.0 as usize]
    }

    /// The side on which the test fails.
    fn failing(&self) -> Side {
        if self.spec().find_fix { Side::Old } else { Side::New }
    }

    fn bad_end(&self) -> Node {
        self.range.node(&self.spec().bad).expect("the ends are in the graph")
    }

    /// The newer end, the older ones and their merge bases.
    fn is_end(&self, node: Node) -> bool {
        node == self.range.graph().tip()
            || self
                .range
                .graph()
                .role(node)
                .is_some_and(|role| role != polysect_search::Role::Parent)
    }
}

fn number(names: &mut IndexSet<String>, name: &str) -> WorkerId {
    WorkerId(
        names
            .get_index_of(name)
            .unwrap_or_else(|| names.insert_full(name.to_owned()).0) as u32,
    )
}

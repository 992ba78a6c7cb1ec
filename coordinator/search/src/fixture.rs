//! Small histories and evidence for unit tests.

use crate::answer::{Answer, Objection};
use crate::evidence::Origin;
use crate::evidence::{Evidence, Observation, Seen, Side, WorkerId};
use crate::filtered::{Case, Filtered};
use crate::graph::{Graph, Role};
use crate::node::Node;
use crate::record::Records;
use crate::search::Search;
use crate::settings::{Judge, Settings};

pub(crate) struct Fixture {
    pub search: Search,
    pub evidence: Evidence,
    /// For the observations that are added next.
    worker: WorkerId,
    leftovers: u64,
}

impl Fixture {
    /// `parents` lists each commit's parents, in the graph's own order. The node after the last commit is the
    /// older end, and the node after that is another parent outside the range.
    pub fn new(parents: &[Vec<Node>]) -> Self {
        let tip = parents.len() as Node - 1;
        let roles = vec![Role::End, Role::Parent];
        let (graph, order) = Graph::new(parents.len(), roles, tip, |commit| &parents[commit as usize]);
        assert!(order.is_sorted(), "the graph renumbered the commits: {order:?}");
        Self {
            search: Search::new(graph, Settings::default(), false),
            evidence: Evidence {
                workers: vec![WorkerId(0)],
                ..Evidence::default()
            },
            worker: WorkerId(0),
            leftovers: 0,
        }
    }

    /// The commits `0..commits` in a row. The older end is the node `commits`.
    pub fn line(commits: Node) -> Self {
        let parents = |commit: Node| vec![commit.checked_sub(1).unwrap_or(commits)];
        Self::new(&(0..commits).map(parents).collect::<Vec<_>>())
    }

    pub fn trusted(mut self) -> Self {
        let settings = Settings {
            judge: Judge::Trusted,
            ..self.search.settings
        };
        self.search = Search::new(self.search.graph, settings, false);
        self
    }

    /// Adds a worker, which makes the observations that follow.
    pub fn worker(mut self, worker: u32) -> Self {
        self.worker = WorkerId(worker);
        if !self.evidence.workers.contains(&self.worker) {
            self.evidence.workers.push(self.worker);
        }
        self
    }

    /// Sets the leftovers of the observations that follow.
    pub fn leftovers(self, leftovers: u64) -> Self {
        Self { leftovers, ..self }
    }

    /// The observations that follow are of a new build, made over the latest build of `node`.
    pub fn built_over(mut self, node: Node) -> Self {
        let latest = self.evidence.runs.iter().rfind(|seen| seen.node == node);
        let origin = Origin {
            node,
            leftovers: latest.map_or(99, |seen| seen.leftovers),
        };
        let leftovers = 100 + self.evidence.origins.len() as u64;
        self.evidence.origins.insert(leftovers, origin);
        self.leftovers(leftovers)
    }

    pub fn saw(self, node: Node, side: Side, times: usize) -> Self {
        (0..times).fold(self, |fixture, _| fixture.observe(node, Seen::Side(side)))
    }

    pub fn measured(self, node: Node, number: f64) -> Self {
        self.observe(node, Seen::Number(number))
    }

    pub fn skipped(self, node: Node, error: u64) -> Self {
        self.observe(node, Seen::Skip { error })
    }

    fn observe(mut self, node: Node, seen: Seen) -> Self {
        self.evidence.runs.push(Observation {
            node,
            seen,
            worker: self.worker,
            leftovers: self.leftovers,
        });
        self
    }

    pub fn marked(mut self, node: Node, side: Side) -> Self {
        self.evidence.marks.insert(node, side);
        self
    }

    pub fn case(&self) -> Case<'_> {
        Case::new(&self.search, &self.evidence)
    }

    /// What one guard's filter makes of all the evidence.
    pub fn filtered_by(&self, filter: impl FnOnce(Case, &mut Filtered)) -> Filtered {
        let mut filtered = Filtered::everything(self.case());
        filter(self.case(), &mut filtered);
        filtered
    }

    pub fn with_records<T>(&self, read: impl FnOnce(Records) -> T) -> T {
        let filtered = Filtered::everything(self.case());
        let assessment = self.search.assess(&self.evidence);
        read(Records::new(self.case(), &filtered, &assessment))
    }

    /// What one guard says against blaming `culprit`.
    pub fn objection(&self, culprit: Node, object: impl FnOnce(&Answer) -> Option<Objection>) -> Option<Objection> {
        self.with_records(|records| object(&Answer::new(records, [culprit].into_iter().collect())))
    }
}

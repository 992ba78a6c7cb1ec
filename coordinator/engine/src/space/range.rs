//! A spec's commits: their graph, their hashes, and the sets of them that the spec names.

use polysect_search::{Graph, Judge, Node, Role, Search, Settings, Spans};

use crate::below::inner::Inner;
use crate::event::Frame;
use crate::ids::CommitId;
use crate::ledger::Ledger;
use crate::spec::{Mark, Spec};

pub struct Range {
    pub search: Search,
    /// The commits that may get each of the spec's fixes.
    pub fixes: Vec<Spans>,
    /// The commits that `--skip` names.
    pub skipped: Spans,
    /// The commits that `--path` names.
    pub touching: Spans,
    /// The commits that have ready-made builds.
    pub prebuilt: Spans,
    /// Set for a level below the culprit.
    pub(crate) inner: Option<Box<Inner>>,
    hashes: Hashes,
}

impl Range {
    /// `hashes` holds the raw hash of each node of the graph, in order and back to back.
    pub fn new(spec: &Spec, graph: Graph, hashes: Vec<u8>, hash_len: usize) -> Self {
        let metric = !spec.steps.metric.is_empty();
        let judge = match (spec.deterministic, metric) {
            (true, _) => Judge::Trusted,
            (false, true) => Judge::Number,
            (false, false) => Judge::Test,
        };
        let settings = Settings {
            judge,
            failing: spec.side(Mark::Bad),
            confidence: spec.confidence,
            ..Settings::default()
        };
        let mut range = Self {
            search: Search::new(graph, settings, metric),
            fixes: vec![Spans::default(); spec.fixes.len()],
            skipped: Spans::default(),
            touching: Spans::default(),
            prebuilt: Spans::default(),
            inner: None,
            hashes: Hashes::new(hashes, hash_len),
        };
        range.prebuilt = range.nodes(&spec.prebuilt);
        range
    }

    pub(crate) fn below(inner: Inner, graph: Graph, hashes: Vec<u8>, hash_len: usize) -> Self {
        let mut range = Self::new(&inner.spec, graph, hashes, hash_len);
        range.inner = Some(inner.into());
        range
    }

    pub(crate) fn spec<'a>(&'a self, ledger: &'a Ledger) -> &'a Spec {
        self.inner.as_ref().map_or(&ledger.spec, |inner| &inner.spec)
    }

    pub(crate) fn build_key<'a>(&'a self, ledger: &'a Ledger) -> &'a str {
        self.inner.as_ref().map_or(&ledger.keys.build, |inner| &inner.build_key)
    }

    pub(crate) fn frame(&self, node: Node) -> Option<Frame> {
        Some(self.inner.as_ref()?.frame(node, &self.commit(node)))
    }

    pub(crate) fn goes_back(&self) -> bool {
        self.inner.as_ref().is_some_and(|inner| inner.goes_back())
    }

    pub(crate) fn has_hunks(&self) -> bool {
        self.inner.as_ref().is_some_and(|inner| inner.has_hunks())
    }

    pub fn graph(&self) -> &Graph {
        self.search.graph()
    }

    pub fn commit(&self, node: Node) -> CommitId {
        hex::encode(self.hashes.get(node)).into()
    }

    /// None for a commit that is neither in the range nor at its edge.
    pub fn node(&self, commit: &CommitId) -> Option<Node> {
        let mut buffer = [0; 32];
        let raw = buffer.get_mut(..self.hashes.len)?;
        hex::decode_to_slice(commit.as_str(), raw).ok()?;
        self.hashes
            .from(raw)
            .next()
            .filter(|&node| self.hashes.get(node) == raw)
    }

    /// Leaves out the commits that have no node.
    pub fn nodes<'a>(&self, commits: impl IntoIterator<Item = &'a CommitId>) -> Spans {
        commits.into_iter().filter_map(|commit| self.node(commit)).collect()
    }

    pub fn commits(&self, nodes: impl IntoIterator<Item = Node>) -> Vec<CommitId> {
        nodes.into_iter().map(|node| self.commit(node)).collect()
    }

    /// The commits whose hashes start with these digits.
    pub fn starting_with(&self, digits: &str) -> Vec<Node> {
        let padded = format!("{digits:0<width$}", width = 2 * self.hashes.len);
        let Ok(lowest) = hex::decode(padded) else {
            return Vec::new();
        };
        let digits = digits.to_ascii_lowercase();
        let matches = |node: &Node| self.commit(*node).as_str().starts_with(&digits);
        self.hashes.from(&lowest).take_while(matches).collect()
    }

    /// The commit's nearest ancestor among `known`, or else the older end.
    pub fn nearest_before(&self, node: Node, known: impl IntoIterator<Item = Node>) -> Option<Node> {
        let ancestors = self.graph().ancestors(node);
        let nearest = known
            .into_iter()
            .filter(|&known| known != node && ancestors.contains(known))
            .max();
        let older_end = self.graph().ends().max_by_key(|(_, role)| *role == Role::MergeBase);
        nearest.or(older_end.map(|(end, _)| end))
    }

    /// The older ends, their merge bases, and last the newer end.
    pub fn ends(&self) -> impl Iterator<Item = Node> + '_ {
        let older = self.graph().ends().map(|(node, _)| node);
        older.chain([self.graph().tip()])
    }

    pub fn is_end(&self, node: Node) -> bool {
        node == self.graph().tip() || matches!(self.graph().role(node), Some(Role::End | Role::MergeBase))
    }

    /// Counts from 1 for the oldest commit. Commits outside the range are older still, and get zero.
    pub fn position(&self, node: Node) -> u32 {
        if node > self.graph().tip() { 0 } else { node + 1 }
    }
}

/// One allocation for all hashes, since a range may have a million.
struct Hashes {
    bytes: Vec<u8>,
    len: usize,
    /// The nodes in the order of their hashes.
    sorted: Vec<Node>,
}

impl Hashes {
    fn new(bytes: Vec<u8>, len: usize) -> Self {
        // Sorting by a copy of the first bytes spares nearly every comparison a cache miss.
        let start = |hash: &[u8]| u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
        let mut keyed: Vec<(u32, Node)> = bytes.chunks(len).map(start).zip(0..).collect();
        let mut hashes = Self {
            bytes,
            len,
            sorted: Vec::new(),
        };
        keyed.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| hashes.get(a.1).cmp(hashes.get(b.1))));
        hashes.sorted = keyed.iter().map(|(_, node)| *node).collect();
        hashes
    }

    fn get(&self, node: Node) -> &[u8] {
        &self.bytes[node as usize * self.len..][..self.len]
    }

    /// The nodes in the order of their hashes, from this hash on.
    fn from(&self, lowest: &[u8]) -> impl Iterator<Item = Node> + use<'_> {
        let first = self.sorted.partition_point(|&node| self.get(node) < lowest);
        self.sorted[first..].iter().copied()
    }
}

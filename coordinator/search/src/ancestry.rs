//! Every commit's ancestors, in little more than linear space.
//!
//! In the graph's numbering a commit's ancestors are a few runs of numbers: a list, which a whole stretch of
//! commits shares, and one last run that ends at the commit.

use crate::{Graph, Node, Spans};

/// The runs kept for a whole graph. Past its share of them, a list gives up the gaps between its oldest runs.
const RUN_BUDGET: usize = 8_000_000;

#[derive(Clone, Copy, Default, PartialEq)]
struct List {
    from: u32,
    to: u32,
    blurred: bool,
}

#[derive(Default)]
pub(crate) struct Ancestry {
    runs: Vec<(Node, Node)>,
    /// For each commit: its list, and where its last run starts.
    entries: Vec<(List, Node)>,
}

impl Ancestry {
    pub(crate) fn new(graph: &Graph) -> Self {
        let tip = graph.tip();
        let follows = |node: Node| node > 0 && graph.parents(node) == [node - 1];
        let lists = (0..=tip).filter(|&node| !follows(node)).count();
        let longest = (RUN_BUDGET / lists).clamp(4, 1024);
        let mut this = Self {
            runs: Vec::new(),
            entries: Vec::with_capacity(graph.commits()),
        };
        for node in 0..=tip {
            let entry = if follows(node) {
                this.entries[node as usize - 1]
            } else {
                this.join(
                    node,
                    graph.parents(node).iter().copied().filter(|&parent| parent <= tip),
                    longest,
                )
            };
            this.entries.push(entry);
        }
        this
    }

    fn join(&mut self, node: Node, parents: impl Iterator<Item = Node>, longest: usize) -> (List, Node) {
        let (mut runs, mut blurred) = (vec![(node, node + 1)], false);
        for parent in parents {
            runs.extend(self.runs_of(parent));
            blurred |= self.entries[parent as usize].0.blurred;
        }
        let Spans(mut runs) = Spans::from_runs(runs);
        let (start, _) = runs.pop().expect("the commit's own run");
        if runs.len() > longest {
            let oldest = runs[0].0;
            runs.drain(..runs.len() - longest);
            runs[0].0 = oldest;
            blurred = true;
        }
        let from = self.runs.len() as u32;
        self.runs.extend(runs);
        (
            List {
                from,
                to: self.runs.len() as u32,
                blurred,
            },
            start,
        )
    }

    fn list(&self, list: List) -> &[(Node, Node)] {
        &self.runs[list.from as usize..list.to as usize]
    }

    fn runs_of(&self, node: Node) -> impl Iterator<Item = (Node, Node)> + '_ {
        let (list, start) = self.entries[node as usize];
        self.list(list).iter().copied().chain([(start, node + 1)])
    }

    pub(crate) fn exact(&self, graph: &Graph, node: Node) -> Spans {
        if !self.entries[node as usize].0.blurred {
            return Spans(self.runs_of(node).collect());
        }
        let mut reached = vec![false; node as usize + 1];
        reached[node as usize] = true;
        let mut runs: Vec<(Node, Node)> = Vec::new();
        for commit in (0..=node).rev() {
            if !reached[commit as usize] {
                continue;
            }
            for &parent in graph.parents(commit).iter().filter(|&&parent| parent < commit) {
                reached[parent as usize] = true;
            }
            match runs.last_mut() {
                Some(run) if run.0 == commit + 1 => run.0 = commit,
                _ => runs.push((commit, commit + 1)),
            }
        }
        runs.reverse();
        Spans(runs)
    }

    /// Calls `visit` for each commit in `first..end` with the weight of its ancestors. `below[i]` is the weight
    /// of the commits `first..first + i`; others weigh nothing. A blurred list gives too much, so use this to
    /// find commits worth a closer look, never to conclude.
    pub(crate) fn weigh(&self, first: Node, end: Node, below: &[f64], mut visit: impl FnMut(Node, f64)) {
        let upto = |node: Node| below[(node.saturating_sub(first) as usize).min(below.len() - 1)];
        let (mut last, mut listed) = (List::default(), 0.0);
        for node in first..end {
            let (list, start) = self.entries[node as usize];
            if list != last {
                let inside = self.list(list).iter().rev().take_while(|run| run.1 > first);
                (last, listed) = (list, inside.map(|run| upto(run.1) - upto(run.0)).sum());
            }
            visit(node, listed + upto(node + 1) - upto(start));
        }
    }
}

//! Every commit's ancestors, in little more than linear space.
//!
//! In the graph's numbering a commit's ancestors are a few intervals: a list, which a whole stretch of commits
//! shares, and one last interval that ends at the commit.

use crate::node::Node;
use crate::spans::Spans;

/// The most intervals kept for a whole graph. A list that exceeds its share merges its oldest intervals into one.
const INTERVAL_BUDGET: usize = 8_000_000;

/// A slice of [`Ancestry::intervals`].
#[derive(Clone, Copy, Default, PartialEq)]
struct List {
    from: u32,
    to: u32,
    /// Intervals were merged, so the list also holds commits that are not ancestors.
    blurred: bool,
}

/// One commit's ancestors.
#[derive(Clone, Copy)]
struct Entry {
    list: List,
    /// Where the last interval starts.
    start: Node,
}

#[derive(Clone, Default)]
pub(crate) struct Ancestry {
    intervals: Vec<(Node, Node)>,
    entries: Vec<Entry>,
}

impl Ancestry {
    pub(crate) fn new<'a>(tip: Node, parents_of: impl Fn(Node) -> &'a [Node]) -> Self {
        let follows = |node: Node| node > 0 && parents_of(node) == [node - 1];
        let lists = (0..=tip).filter(|&node| !follows(node)).count();
        let longest = (INTERVAL_BUDGET / lists).clamp(4, 1024);
        let mut this = Self {
            intervals: Vec::new(),
            entries: Vec::with_capacity(tip as usize + 1),
        };
        for node in 0..=tip {
            let entry = if follows(node) {
                this.entries[node as usize - 1]
            } else {
                let parents = parents_of(node).iter().copied().filter(|&parent| parent <= tip);
                this.join(node, parents, longest)
            };
            this.entries.push(entry);
        }
        this
    }

    fn join(&mut self, node: Node, parents: impl Iterator<Item = Node>, longest: usize) -> Entry {
        let (mut intervals, mut blurred) = (vec![(node, node + 1)], false);
        for parent in parents {
            intervals.extend(self.intervals_of(parent));
            blurred |= self.entries[parent as usize].list.blurred;
        }
        let Spans(mut intervals) = Spans::from_intervals(intervals);
        let (start, _) = intervals.pop().expect("the commit's own interval");
        if intervals.len() > longest {
            let oldest = intervals[0].0;
            intervals.drain(..intervals.len() - longest);
            intervals[0].0 = oldest;
            blurred = true;
        }
        let from = self.intervals.len() as u32;
        self.intervals.extend(intervals);
        let to = self.intervals.len() as u32;
        let list = List { from, to, blurred };
        Entry { list, start }
    }

    fn list(&self, list: List) -> &[(Node, Node)] {
        &self.intervals[list.from as usize..list.to as usize]
    }

    fn intervals_of(&self, node: Node) -> impl Iterator<Item = (Node, Node)> + '_ {
        let Entry { list, start } = self.entries[node as usize];
        self.list(list).iter().copied().chain([(start, node + 1)])
    }

    /// The commit and its ancestors. Walks the graph if the commit's list is blurred.
    pub(crate) fn exact<'a>(&self, node: Node, parents_of: impl Fn(Node) -> &'a [Node]) -> Spans {
        if !self.entries[node as usize].list.blurred {
            return Spans(self.intervals_of(node).collect());
        }
        let mut reached = vec![false; node as usize + 1];
        reached[node as usize] = true;
        let mut intervals: Vec<(Node, Node)> = Vec::new();
        for commit in (0..=node).rev() {
            if !reached[commit as usize] {
                continue;
            }
            for &parent in parents_of(commit).iter().filter(|&&parent| parent < commit) {
                reached[parent as usize] = true;
            }
            match intervals.last_mut() {
                Some(interval) if interval.0 == commit + 1 => interval.0 = commit,
                _ => intervals.push((commit, commit + 1)),
            }
        }
        intervals.reverse();
        Spans(intervals)
    }

    /// Calls `visit` for each commit in `first..end` with the weight of its ancestors. `below[i]` is the weight
    /// of the commits `first..first + i`; others weigh nothing. A blurred list gives too much, so use this to
    /// find commits worth a closer look, never to conclude.
    pub(crate) fn weigh(&self, first: Node, end: Node, below: &[f64], mut visit: impl FnMut(Node, f64)) {
        let upto = |node: Node| below[(node.saturating_sub(first) as usize).min(below.len() - 1)];
        let (mut last, mut listed) = (List::default(), 0.0);
        let entries = &self.entries[first as usize..end as usize];
        for (node, &Entry { list, start }) in (first..end).zip(entries) {
            if list != last {
                let inside = self.list(list).iter().rev().take_while(|interval| interval.1 > first);
                listed = inside.map(|interval| upto(interval.1) - upto(interval.0)).sum();
                last = list;
            }
            visit(node, listed + upto(node + 1) - upto(start));
        }
    }
}

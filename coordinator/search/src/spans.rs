//! Sets of commits, kept as runs of consecutive numbers.

use crate::Node;

/// Sorted, disjoint, half-open runs that do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spans(pub(crate) Vec<(Node, Node)>);

impl Spans {
    /// From runs in any order, which may overlap.
    pub(crate) fn from_runs(mut runs: Vec<(Node, Node)>) -> Self {
        runs.sort_unstable();
        runs.dedup_by(|next, kept| {
            let joins = next.0 <= kept.1;
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
        Self(runs)
    }

    pub fn contains(&self, node: Node) -> bool {
        let after = self.0.partition_point(|run| run.1 <= node);
        self.0.get(after).is_some_and(|run| run.0 <= node)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|run| (run.1 - run.0) as usize).sum()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Node> + '_ {
        self.0.iter().flat_map(|run| run.0..run.1)
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::from_runs([&self.0[..], &other.0[..]].concat())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let (mut ours, mut theirs, mut both) = (0, 0, Vec::new());
        while let (Some(a), Some(b)) = (self.0.get(ours), other.0.get(theirs)) {
            let run = (a.0.max(b.0), a.1.min(b.1));
            if run.0 < run.1 {
                both.push(run);
            }
            if a.1 < b.1 { ours += 1 } else { theirs += 1 }
        }
        Self(both)
    }

    pub fn without(&self, other: &Self) -> Self {
        let starts = std::iter::once(0).chain(other.0.iter().map(|run| run.1));
        let ends = other.0.iter().map(|run| run.0).chain([Node::MAX]);
        self.intersection(&Self(starts.zip(ends).collect()))
    }
}

impl FromIterator<Node> for Spans {
    fn from_iter<I: IntoIterator<Item = Node>>(nodes: I) -> Self {
        Self::from_runs(nodes.into_iter().map(|node| (node, node + 1)).collect())
    }
}

//! Sets of commits, kept as intervals of their numbers.

use crate::node::Node;

/// Sorted, disjoint, half-open intervals that do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spans(pub(crate) Vec<(Node, Node)>);

impl Spans {
    /// From intervals in any order, which may overlap.
    pub(crate) fn from_intervals(mut intervals: Vec<(Node, Node)>) -> Self {
        intervals.sort_unstable();
        intervals.dedup_by(|next, kept| {
            let joins = next.0 <= kept.1;
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
        Self(intervals)
    }

    pub fn contains(&self, node: Node) -> bool {
        let after = self.0.partition_point(|interval| interval.1 <= node);
        self.0.get(after).is_some_and(|interval| interval.0 <= node)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|interval| (interval.1 - interval.0) as usize).sum()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Node> + '_ {
        self.0.iter().flat_map(|interval| interval.0..interval.1)
    }

    /// Whether some commit of this set is missing from `other`.
    pub(crate) fn exceeds(&self, other: &Self) -> bool {
        !self.without(other).is_empty()
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::from_intervals([&self.0[..], &other.0[..]].concat())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let (mut ours, mut theirs, mut both) = (0, 0, Vec::new());
        while let (Some(a), Some(b)) = (self.0.get(ours), other.0.get(theirs)) {
            let interval = (a.0.max(b.0), a.1.min(b.1));
            if interval.0 < interval.1 {
                both.push(interval);
            }
            if a.1 < b.1 { ours += 1 } else { theirs += 1 }
        }
        Self(both)
    }

    pub fn without(&self, other: &Self) -> Self {
        let starts = std::iter::once(0).chain(other.0.iter().map(|interval| interval.1));
        let ends = other.0.iter().map(|interval| interval.0).chain([Node::MAX]);
        let complement = Self(starts.zip(ends).collect());
        self.intersection(&complement)
    }
}

impl FromIterator<Node> for Spans {
    fn from_iter<I: IntoIterator<Item = Node>>(nodes: I) -> Self {
        Self::from_intervals(nodes.into_iter().map(|node| (node, node + 1)).collect())
    }
}

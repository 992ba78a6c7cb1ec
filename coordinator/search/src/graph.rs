//! The commit graph, as arrays of small integers.

use crate::ancestry::Ancestry;
use crate::node::Node;
use crate::spans::Spans;

/// Why a commit outside the range is of interest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An older end that the user named.
    End,
    /// Where an older end on another branch forks from the newer end's history.
    MergeBase,
    /// Any other parent of a commit in the range.
    Parent,
}

#[derive(Clone)]
pub struct Graph {
    /// Where each commit's parents start in `edges`, and last where they all end.
    first_edge: Vec<u32>,
    edges: Vec<Node>,
    /// For the commits outside the range.
    roles: Vec<Role>,
    anchored: Vec<bool>,
    pub(crate) ancestry: Ancestry,
}

impl Graph {
    /// Builds the graph from the caller's own numbering: `0..commits` is the range, every commit of which is an
    /// ancestor of `tip`, and `commits + i` has `roles[i]`. Also returns the caller's number for each node.
    pub fn new<'a>(
        commits: usize,
        roles: Vec<Role>,
        tip: u32,
        parents_of: impl Fn(u32) -> &'a [u32],
    ) -> (Self, Vec<u32>) {
        let mut order = post_order(commits, tip, &parents_of);
        order.extend((commits..commits + roles.len()).map(|outside| outside as u32));
        let mut renumbered = vec![0; commits + roles.len()];
        for (node, &theirs) in order.iter().enumerate() {
            renumbered[theirs as usize] = node as Node;
        }
        let (mut first_edge, mut edges) = (vec![0], Vec::with_capacity(commits));
        for &theirs in &order[..order.len() - roles.len()] {
            edges.extend(parents_of(theirs).iter().map(|&parent| renumbered[parent as usize]));
            first_edge.push(edges.len() as u32);
        }
        (Self::from_edges(first_edge, edges, roles), order)
    }

    /// Not generic, so that it is compiled with this crate's optimisations whatever the caller's are.
    fn from_edges(first_edge: Vec<u32>, edges: Vec<Node>, roles: Vec<Role>) -> Self {
        let mut graph = Self {
            first_edge,
            edges,
            roles,
            anchored: Vec::new(),
            ancestry: Ancestry::default(),
        };
        graph.ancestry = Ancestry::new(graph.tip(), |node| graph.parents(node));
        let anchors: Vec<Node> = graph.ends().map(|(node, _)| node).collect();
        graph.anchored = graph.descendants(if anchors.is_empty() { &[0] } else { &anchors });
        graph
    }

    /// The number of commits in the range.
    pub fn commits(&self) -> usize {
        self.first_edge.len() - 1
    }

    /// The newer end.
    pub fn tip(&self) -> Node {
        self.commits() as Node - 1
    }

    /// None for a commit in the range.
    pub fn role(&self, node: Node) -> Option<Role> {
        (node as usize)
            .checked_sub(self.commits())
            .map(|index| self.roles[index])
    }

    /// The older ends and their merge bases.
    pub fn ends(&self) -> impl Iterator<Item = (Node, Role)> + '_ {
        (self.commits() as Node..)
            .zip(self.roles.iter().copied())
            .filter(|(_, role)| *role != Role::Parent)
    }

    /// The first older end that the user named.
    pub(crate) fn older_end(&self) -> Option<Node> {
        self.ends().find(|&(_, role)| role == Role::End).map(|(node, _)| node)
    }

    /// Empty for a commit outside the range.
    pub fn parents(&self, node: Node) -> &[Node] {
        match self.first_edge.get(node as usize..node as usize + 2) {
            Some(&[from, to]) => &self.edges[from as usize..to as usize],
            _ => &[],
        }
    }

    /// The parents of the commits in `spans` that are not in `spans` themselves.
    pub fn parents_outside(&self, spans: &Spans) -> Spans {
        let parents = spans.iter().flat_map(|node| self.parents(node)).copied();
        parents.filter(|&parent| !spans.contains(parent)).collect()
    }

    /// The commits of the range that `node` contains, itself included.
    pub fn ancestors(&self, node: Node) -> Spans {
        if node > self.tip() {
            Spans::default()
        } else {
            self.ancestry.exact(node, |node| self.parents(node))
        }
    }

    /// Whether `later` is `earlier`, or has it among its ancestors in the range.
    pub(crate) fn contains(&self, later: Node, earlier: Node) -> bool {
        later == earlier || self.ancestors(later).contains(earlier)
    }

    /// For every node, whether it is or descends from one of `from`.
    pub fn descendants(&self, from: &[Node]) -> Vec<bool> {
        let mut descends = vec![false; self.commits() + self.roles.len()];
        for &node in from {
            descends[node as usize] = true;
        }
        for node in 0..=self.tip() {
            descends[node as usize] |= self.parents(node).iter().any(|&parent| descends[parent as usize]);
        }
        descends
    }

    /// Whether the commit descends from an older end, and so shares the history that was seen on the old side.
    pub(crate) fn is_anchored(&self, node: Node) -> bool {
        self.anchored[node as usize]
    }
}

/// Depth first, first parents first: a branch gets consecutive numbers, just before the merge that brings it in.
fn post_order<'a>(commits: usize, tip: u32, parents_of: &impl Fn(u32) -> &'a [u32]) -> Vec<u32> {
    let mut order = Vec::with_capacity(commits);
    let mut seen = vec![false; commits];
    let mut stack = vec![(tip, 0u32)];
    while let Some((commit, next)) = stack.last_mut() {
        let Some(&parent) = parents_of(*commit).get(*next as usize) else {
            order.push(*commit);
            stack.pop();
            continue;
        };
        *next += 1;
        if seen.get(parent as usize) == Some(&false) {
            seen[parent as usize] = true;
            stack.push((parent, 0));
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_outside_a_set_are_listed_once_and_may_lie_outside_the_range() {
        // 3 merges 1 and 2, which both branch from 0. 4 is the older end.
        let parents: [&[u32]; 4] = [&[4], &[0], &[0], &[1, 2]];
        let (graph, _) = Graph::new(4, vec![Role::End], 3, |commit| parents[commit as usize]);
        let outside = |nodes: &[Node]| -> Vec<Node> {
            let spans = nodes.iter().copied().collect();
            graph.parents_outside(&spans).iter().collect()
        };
        assert_eq!(outside(&[3]), [1, 2]);
        assert_eq!(outside(&[1, 2, 3]), [0]);
        assert_eq!(outside(&[0, 1, 3]), [2, 4]);
        assert_eq!(outside(&[4]), []);
    }
}

//! The output of the search: its state, the runs that it needs, and the belief behind them.

use std::sync::Arc;

use crate::belief::Belief;
use crate::evidence::Side;
use crate::findings::Findings;
use crate::node::Node;
use crate::noise::Rates;
use crate::partition::Site;
use crate::prior::Prior;
use crate::request::Request;
use crate::spans::Spans;
use crate::state::State;
use crate::testable::Testable;

pub struct Assessment {
    pub state: State,
    /// To be run before anything that [`Search::choose`](crate::Search::choose) names.
    pub wants: Vec<Request>,
    pub findings: Findings,
    /// The candidates, once untestable commits seem to hide the answer among them: the time to look for a repair.
    pub hidden: Option<Spans>,
    /// How often the test seems to fail.
    pub rates: Rates,
    pub(crate) prior: Arc<Prior>,
    pub(crate) belief: Belief,
    pub(crate) sites: Vec<Site>,
    /// The commit of each site.
    pub(crate) tested: Vec<Node>,
    /// The commits that the marks leave possible.
    pub(crate) possible: Spans,
    /// The commits left if the test is steady.
    pub(crate) steady: Spans,
    /// See [`Belief::new`].
    pub(crate) without_culprit: Option<Side>,
    pub(crate) marked: Spans,
    pub(crate) can_clean: bool,
    pub(crate) error_share: f64,
    pub(crate) testable: Testable,
    /// A testable commit that divides the likeliest class.
    pub(crate) splitter: Option<Node>,
    /// The commit that is being proved, and about how many more runs that takes.
    pub(crate) confirming: Option<(Node, usize)>,
}

impl Assessment {
    /// Whether a run may be started at this commit: it is not untestable, barred or marked.
    pub(crate) fn may_test(&self, node: Node) -> bool {
        !self.testable.closed.contains(node) && !self.marked.contains(node)
    }
}

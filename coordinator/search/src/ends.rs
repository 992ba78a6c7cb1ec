//! The ends and merge bases must behave as the user said before any answer stands.

use crate::evidence::Tally;
use crate::sift::Sifted;
use crate::testable::Testable;
use crate::{Evidence, Judge, Node, Request, Role, Search, Side, Trouble};

impl Search {
    /// The runs that the ends still need, the failing end first: crashes and timeouts are judged by it.
    pub(crate) fn check_ends(
        &self,
        evidence: &Evidence,
        sifted: &Sifted,
        testable: &Testable,
    ) -> Result<Vec<Request>, Trouble> {
        let older = self.graph.ends().map(|(node, _)| (node, Side::Old));
        let mut ends: Vec<(Node, Side)> = [(self.graph.tip(), Side::New)].into_iter().chain(older).collect();
        ends.sort_by_key(|&(_, side)| side != self.settings.failing);
        let mut wants = Vec::new();
        for (node, side) in ends {
            let tally = Tally::at(&sifted.runs, node);
            match evidence.marks.get(&node) {
                Some(&marked) if marked == side => continue,
                Some(_) => return Err(Trouble::Misbehaves(node)),
                None if tally.count(side) > 0 => continue,
                None => {}
            }
            if testable.closed.contains(node) {
                let rechecked = sifted.wants.iter().any(|want| want.node == node);
                if rechecked || self.graph.role(node) == Some(Role::MergeBase) {
                    continue;
                }
                return Err(Trouble::Untestable(node));
            }
            // A rare failure is common, a rare pass is not.
            let tries = match self.settings.judge {
                Judge::Trusted => 1,
                _ if side == self.settings.failing => self.settings.patience,
                _ => self.settings.patience.div_ceil(5).max(3),
            };
            let here = || sifted.runs.iter().filter(|run| run.node == node);
            let clean = tally.total() > 0 && !here().any(|run| run.is_clean());
            let mut untried = evidence.workers.clone();
            untried
                .retain(|worker| !here().any(|run| run.worker == *worker) && !sifted.findings.doubted.contains(worker));
            wants.push(match tally.total() {
                done if done < tries => Request {
                    node,
                    clean,
                    on: Vec::new(),
                    times: done.clamp(1, tries - done),
                },
                _ if self.settings.judge == Judge::Trusted => return Err(Trouble::Misbehaves(node)),
                _ if !untried.is_empty() => Request {
                    node,
                    clean,
                    on: untried,
                    times: 1,
                },
                _ if clean => Request {
                    clean,
                    ..Request::once(node)
                },
                _ => return Err(Trouble::Misbehaves(node)),
            });
        }
        Ok(wants)
    }
}

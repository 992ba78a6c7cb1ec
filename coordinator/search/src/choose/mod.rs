//! Choosing a probe: the one that tells most per second, given those that are running.

mod lens;
mod outlook;
mod question;
mod shortlist;
mod splitters;

use crate::assessment::Assessment;
use crate::node::Node;
use crate::search::Search;
use lens::Lens;
pub use question::{Choice, Question};
use shortlist::{NO_BITS, best_probe};

/// A running probe gives way to one that would tell this many times more in the time that it has left.
const GIVE_WAY: f64 = 4.0;
/// The bits that an extra probe must tell to be started, as a share of the accepted chance of a wrong answer.
const WORTH_STARTING: f64 = 0.1;
/// The same for a running probe to be kept.
const WORTH_KEEPING: f64 = 1e-3;

impl Search {
    /// None when no probe is worth starting.
    pub fn choose(&self, assessment: &Assessment, question: &Question) -> Option<Choice> {
        self.choose_with_lens(assessment, question).0
    }

    /// Also returns the last lens that was tried.
    fn choose_with_lens(&self, assessment: &Assessment, question: &Question) -> (Option<Choice>, Lens) {
        if Lens::likeliest(self, assessment) == Lens::Steady {
            let choice = best_probe(self, assessment, question, Lens::Steady);
            if choice.is_some() || self.settings.is_trusted() {
                return (choice, Lens::Steady);
            }
        }
        let is_idle = question.running.is_empty() && assessment.wants.is_empty();
        let least_bits = if is_idle {
            0.0
        } else {
            WORTH_STARTING * (1.0 - self.settings.confidence)
        };
        let choice = best_probe(self, assessment, question, Lens::Noisy);
        (choice.filter(|choice| choice.bits > least_bits), Lens::Noisy)
    }

    /// Which of the running probes to cancel. Each comes with the share of a probe's time that it still needs.
    pub fn pointless(&self, assessment: &Assessment, running: &[(Node, f64)]) -> Vec<bool> {
        let nodes: Vec<Node> = running.iter().map(|(node, _)| *node).collect();
        let is_requested = |node: Node| assessment.wants.iter().any(|request| request.node == node);
        if nodes.iter().all(|&node| is_requested(node)) {
            return vec![false; nodes.len()];
        }
        let (rival, lens) = self.choose_with_lens(assessment, &Question::beside(&nodes));
        let rival_bits = rival.map_or(0.0, |choice| choice.bits);
        let least_bits = NO_BITS.max(WORTH_KEEPING * (1.0 - self.settings.confidence));
        let is_pointless = |(&(node, time_left), bits): (&(Node, f64), f64)| {
            !is_requested(node) && (bits < least_bits || bits * GIVE_WAY < rival_bits * time_left)
        };
        let bits = self.bits_alone(assessment, &nodes, lens);
        running.iter().zip(bits).map(is_pointless).collect()
    }

    /// What one result at each of these commits would tell, if no other probe were running.
    pub fn bits(&self, assessment: &Assessment, nodes: &[Node]) -> Vec<f64> {
        self.bits_alone(assessment, nodes, Lens::likeliest(self, assessment))
    }

    fn bits_alone(&self, assessment: &Assessment, nodes: &[Node], lens: Lens) -> Vec<f64> {
        let outlook = lens.outlook(self, assessment, &[]);
        let bits = |&node: &Node| outlook.bits(&assessment.prior, &self.graph.ancestors(node));
        nodes.iter().map(bits).collect()
    }
}

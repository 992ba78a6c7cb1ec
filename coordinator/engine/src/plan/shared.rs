//! What a probe is worth to all the targets that share it.

use polysect_search::{Choice, Node, Question};

use crate::bisect::loaded::Bisect;

/// A smaller group's probe must be this many times better. So the largest group is finished, and told of, first.
const PREFERENCE: f64 = 1.1;

/// Each target names its best probe. The one that tells all of them most for its cost is chosen.
pub fn choose(bisect: &Bisect, question: &Question) -> Option<Choice> {
    let (search, targets) = (&bisect.active().case().range.search, &bisect.active().view.sharing);
    let question = Question {
        free: question.free.div_ceil(targets.len()),
        ..*question
    };
    let own_choice = |place: usize| Some((place, search.choose(&targets[place].assessment, &question)?));
    let mut choices: Vec<(usize, Choice)> = (0..targets.len()).filter_map(own_choice).collect();
    if choices.len() > 1 {
        let nodes: Vec<Node> = choices.iter().map(|(_, choice)| choice.node).collect();
        for (place, target) in targets.iter().enumerate() {
            for ((chooser, choice), bits) in choices.iter_mut().zip(search.bits(&target.assessment, &nodes)) {
                // A second probe of a commit that is being tested adds little for the others.
                if *chooser != place && !question.running.contains(&choice.node) {
                    choice.bits += bits;
                }
            }
        }
    }
    let worth = |choice: &Choice| choice.bits / (question.cost)(choice.node);
    let choices = choices.into_iter().map(|(_, choice)| choice);
    choices.reduce(|best, other| {
        if worth(&other) > PREFERENCE * worth(&best) {
            other
        } else {
            best
        }
    })
}

/// What one result at each of these commits would tell, if no other probe were running.
pub fn bits(bisect: &Bisect, nodes: &[Node]) -> Vec<f64> {
    let mut sums = vec![0.0; nodes.len()];
    for target in &bisect.active().view.sharing {
        let bits = bisect.active().case().range.search.bits(&target.assessment, nodes);
        sums.iter_mut().zip(bits).for_each(|(sum, bits)| *sum += bits);
    }
    sums
}

/// Which of the running probes no target has a use for. Each comes with the share of its time that it still needs.
pub fn pointless(bisect: &Bisect, running: &[(Node, f64)]) -> Vec<bool> {
    let mut pointless = vec![true; running.len()];
    for target in &bisect.active().view.sharing {
        if pointless.contains(&true) {
            let own = bisect
                .active()
                .case()
                .range
                .search
                .pointless(&target.assessment, running);
            pointless.iter_mut().zip(own).for_each(|(all, own)| *all &= own);
        }
    }
    pointless
}

//! Plain bisection on the model's marks, for comparison. Each mark is believed.

use anyhow::{Context, Result};
use polysect_engine::{ModelQuestion, TopicKind};
use polysect_search::Side;

use super::examiner::Examiner;
use super::score::Attempt;

/// Each diff starts at the nearest commit that was marked as unchanged.
pub async fn bisect(examiner: &mut Examiner<'_>) -> Result<Attempt> {
    let mut weights = vec![1.0; examiner.range.graph().commits()];
    let mut unchanged = Vec::new();
    while let Some(node) = examiner
        .range
        .search
        .halve(&weights, |node| weights[node as usize] > 0.0)
    {
        let range = &examiner.range;
        let base = range
            .nearest_before(node, unchanged.iter().copied())
            .context("it has no older end")?;
        let question = ModelQuestion::on_diff(TopicKind::Range, Some(range.commit(base)), range.commit(node));
        let Some(mark) = examiner.ask(&question, "").await?.mark else {
            return Ok(examiner.finish(None, None, 0));
        };

        let has_changed = examiner.spec.side(mark) == Side::New;
        let ancestors = examiner.range.graph().ancestors(node);
        for (other, weight) in (0..).zip(&mut weights) {
            if ancestors.contains(other) != has_changed {
                *weight = 0.0;
            }
        }
        if !has_changed {
            unchanged.push(node);
        }
    }
    let newest_left = weights.iter().rposition(|&weight| weight > 0.0);
    let named = newest_left.map(|node| examiner.range.commit(node as u32));
    Ok(examiner.finish(named, None, 0))
}

//! Which hint to work out next.

use crate::case::{Case, Observation};
use crate::opinion::{HintRequest, HintSource};
use crate::verdict::meaning::Verdict;

/// A run in which the bad end failed, and printed something.
pub fn bad_end_failure(case: Case<'_>) -> Option<Observation<'_>> {
    case.at(case.bad_end())
        .find(|seen| seen.verdict == Verdict::BAD && !seen.outcome.tail.is_empty())
}

/// The quickest hint that has not been worked out from what is known now.
pub fn wanted(case: Case) -> Option<HintRequest> {
    let keys = &case.ledger.keys;
    // A hint's key ends with what it has read.
    let has_read = |source| {
        case.ledger
            .hints
            .iter()
            .find_map(|hint| hint.key.strip_prefix(keys.hint(source)))
    };
    let request = |source, deep, reads: &str| {
        let key = format!("{}{reads}", keys.hint(source));
        (has_read(source) != Some(reads)).then_some(HintRequest { source, deep, key })
    };
    let has_symptom = !case.spec.symptom.is_empty();
    let has_failure = bad_end_failure(case).is_some();

    let mut requests = Vec::new();
    if !case.spec.suspects.is_empty() {
        requests.extend(request(HintSource::Suspect, false, ""));
    }
    if has_symptom && has_read(HintSource::Symptom).is_none() {
        requests.extend(request(HintSource::Symptom, false, " messages"));
    }
    if has_failure {
        requests.extend(request(HintSource::Trace, false, ""));
    }
    if has_symptom {
        let reads = if has_failure { " changes and output" } else { " changes" };
        requests.extend(request(HintSource::Symptom, true, reads));
    }
    requests.into_iter().next()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Event;
    use crate::opinion::Hint;
    use crate::outcome::Outcome;
    use crate::scene::{Scene, fail};

    fn work_out_all(scene: &mut Scene) -> Vec<(HintSource, bool)> {
        let mut done = Vec::new();
        while let Some(HintRequest { source, deep, key }) = scene.read(|case, _| wanted(case)) {
            scene.record(Event::Hint(Hint {
                source,
                key,
                ranking: Vec::new(),
            }));
            done.push((source, deep));
        }
        done
    }

    #[test]
    fn the_quick_hint_comes_first_and_the_deep_one_is_renewed_with_the_failure() {
        let mut scene = Scene::with_spec(8, |spec| spec.symptom = "it crashes".into());
        assert_eq!(
            work_out_all(&mut scene),
            [(HintSource::Symptom, false), (HintSource::Symptom, true)]
        );

        scene.ran(
            7,
            Outcome {
                tail: "at a.c:3".into(),
                ..fail()
            },
        );
        assert_eq!(
            work_out_all(&mut scene),
            [(HintSource::Trace, false), (HintSource::Symptom, true)]
        );
    }
}

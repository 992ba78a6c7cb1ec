//! Repairing a build that a compiler's warning stops, as when old code meets a new compiler and `-Werror`.
//!
//! Turning the warning off in that file changes no behaviour, so it needs no trial and no search for a fix.

use std::sync::LazyLock;

use polysect_search::{Assessment, Spans};
use regex::Regex;

use super::lookups::{LookedUp, Lookup, Lookups, Warning};
use super::progress::Progress;
use crate::case::{Case, Observation};
use crate::event::Amendment;
use crate::spec::{Overlay, OverlayKind};
use crate::verdict::meaning::Verdict;

const MOST_SILENCED: usize = 32;
/// The repair goes to the commits that hold the culprit with this chance.
const LIKELY: f64 = 0.999;

/// gcc ends the line with `[-Werror=NAME]`, clang with `[-Werror,-WNAME]`, and both with `[-WNAME]` if the warning is
/// an error by default.
static FATAL_WARNING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([^:]+):\d+(?::\d+)?: error: .*\[(?:-Werror=|-Werror,-W|-W)([a-z][\w+-]*)=?\]$")
        .expect("a valid pattern")
});

fn warning_in(error: &str) -> Option<Warning> {
    let (_, [file, name]) = FATAL_WARNING.captures(error)?.extract();
    (name != "error").then(|| Warning {
        file: file.to_owned(),
        flag: format!("-W{name}"),
    })
}

/// Done with the next repair, or with None if no skip calls for one.
pub fn advance(case: Case, assessment: &Assessment, lookups: &Lookups) -> Progress<Option<Amendment>> {
    let amendments = &case.ledger.decisions.amendments;
    if case.spec.no_repair || amendments.iter().filter(|done| done.is_silencing()).count() >= MOST_SILENCED {
        return Progress::Done(None);
    }
    let is_skip = |seen: &Observation| seen.verdict == Verdict::Skip && !seen.step.lease.is_prebuilt();
    for skip in case.observations().filter(is_skip) {
        let Some(warning) = warning_in(&skip.outcome.first_error) else {
            continue;
        };
        let origin = skip.step.lease.commit.clone();
        let lookup = Lookup::Silencing(origin.clone(), warning.clone());
        let (digest, file) = match lookups.get(&lookup) {
            None => return Progress::LooksUp(lookup),
            Some(LookedUp::PatchOfFile { digest, file }) => (digest, file),
            Some(_) => continue,
        };
        let testable: Spans = case
            .observations()
            .filter(|seen| seen.verdict.is_result())
            .map(|seen| seen.node)
            .collect();
        let has_had_it = |done: &Amendment| done.overlay.content == *digest && done.commits.contains(&origin);
        if testable.contains(skip.node) || amendments.iter().any(has_had_it) {
            continue;
        }
        let (from, to) = match case.spec.seeks_many() {
            // The other culprits may be anywhere.
            true => (0, case.range.graph().tip()),
            false => assessment.extent(LIKELY),
        };
        let commits: Spans = (from.saturating_sub(1)..to)
            .chain(case.range.ends())
            .chain([skip.node])
            .collect();
        return Progress::Done(Some(Amendment {
            overlay: Overlay {
                kind: OverlayKind::Repair,
                content: digest.clone(),
                name: format!("{} turned off", warning.flag),
            },
            commits: case.range.commits(commits.without(&testable).iter()),
            origin,
            parent: None,
            files: vec![file.clone()],
        }));
    }
    Progress::Done(None)
}

#[test]
fn only_a_warning_that_became_an_error_is_read_as_one() {
    let flag = |end: &str| warning_in(&format!("../src/a.c:7:3: error: oh no{end}")).map(|warning| warning.flag);
    assert_eq!(
        flag(" [-Werror=implicit-fallthrough=]").as_deref(),
        Some("-Wimplicit-fallthrough")
    );
    assert_eq!(
        flag(" [-Werror,-Wc++11-narrowing]").as_deref(),
        Some("-Wc++11-narrowing")
    );
    assert_eq!(flag(" [-Wint-conversion]").as_deref(), Some("-Wint-conversion"));
    assert_eq!([flag(""), flag(" [-Werror]"), flag(" [-Wa\"b]")], [None, None, None]);
}

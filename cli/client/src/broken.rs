//! The stretches of commits that cannot be tested, each with its error.

use std::collections::{BTreeMap, HashSet};

use polysect_proto::{Probe, Status, Verdict, short};

const MOST_STRETCHES: usize = 8;

pub const REMEDY: &str =
    "If a commit fixes the error, give it with --pick. Otherwise give a --patch, or a --build that gets past it.";

/// Commits that failed with one error, with no other result between them.
pub struct Stretch<'a> {
    first: &'a Probe,
    last: &'a Probe,
    tried: usize,
}

impl Stretch<'_> {
    pub fn title(&self) -> String {
        let (first, last) = (short(&self.first.commit), short(&self.last.commit));
        match self.tried {
            1 => format!("{first} cannot be tested"),
            tried => format!("{tried} commits from {first} to {last} cannot be tested"),
        }
    }

    pub fn error(&self) -> &str {
        &self.first.error
    }
}

/// The first few, oldest first. Once there is a culprit, none of them matters.
pub fn stretches(status: &Status) -> Vec<Stretch<'_>> {
    if status.culprit.is_some() {
        return Vec::new();
    }
    let results = || status.probes.iter().filter(|probe| probe.counts && probe.has_verdict());
    let with_a_side = results().filter(|probe| probe.verdict() != Verdict::Skip);
    let testable: HashSet<&String> = with_a_side.map(|probe| &probe.commit).collect();
    let latest: BTreeMap<_, &Probe> = results().map(|probe| ((probe.place, &probe.commit), probe)).collect();
    let in_order: Vec<&Probe> = latest.into_values().collect();

    let is_broken = |probe: &Probe| !testable.contains(&probe.commit) && !probe.error.is_empty();
    let groups = in_order.chunk_by(|a, b| is_broken(a) && is_broken(b) && a.error_key == b.error_key);
    let stretches = groups.filter(|group| is_broken(group[0])).map(|group| Stretch {
        first: group[0],
        last: group[group.len() - 1],
        tried: group.len(),
    });
    stretches.take(MOST_STRETCHES).collect()
}

#[test]
fn a_stretch_ends_at_another_error_or_at_a_result() {
    let probe = |(place, error): (u32, &str)| Probe {
        commit: format!("c{place}"),
        place,
        counts: true,
        verdict: if error.is_empty() { Verdict::Good } else { Verdict::Skip }.into(),
        error: error.to_owned(),
        error_key: error.len() as u64,
        ..Probe::default()
    };
    let probes = [(5, "a"), (2, "a"), (2, "a"), (7, "bb"), (8, "bb"), (8, ""), (9, "bb")];
    let status = Status {
        probes: probes.map(probe).into(),
        ..Status::default()
    };
    let titles: Vec<String> = stretches(&status).iter().map(Stretch::title).collect();
    let expected = [
        "2 commits from c2 to c5 cannot be tested",
        "c7 cannot be tested",
        "c9 cannot be tested",
    ];
    assert_eq!(titles, expected);
}

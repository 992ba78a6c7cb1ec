//! `polysect log`.

use std::collections::HashSet;

use anyhow::Result;
use polysect_proto::{Probe, Verdict};

use crate::options::Target;
use crate::session::Session;
use crate::show::line;

/// git believes every line, so only verdicts that fit the likeliest culprit become commands. The rest are comments.
pub async fn run(target: Target) -> Result<()> {
    let (_session, status) = Session::find(&target, false).await?;
    let (spec, (newer, older)) = (status.spec(), status.spec().ends());
    let (new, terms) = if spec.find_fix {
        (Verdict::Good, &["--term-new=fixed", "--term-old=broken"][..])
    } else {
        (Verdict::Bad, &[][..])
    };
    let term = |verdict: Verdict| match verdict {
        Verdict::Good if spec.find_fix => "fixed".to_owned(),
        Verdict::Bad if spec.find_fix => "broken".to_owned(),
        other => other.word(),
    };
    out!(
        "# polysect {}: {}",
        status.id,
        line(&status.headline()).replace(": [", ": (")
    );
    // git reads these words only if each is in quotes.
    let start = terms
        .iter()
        .copied()
        .chain(spec.first_parent.then_some("--first-parent"))
        .chain([newer])
        .chain(older.iter().map(String::as_str));
    out!(
        "git bisect start {}",
        start.map(|word| format!("'{word}'")).collect::<Vec<_>>().join(" ")
    );

    let mut probes: Vec<&Probe> = status
        .probes
        .iter()
        .filter(|probe| probe.counts && probe.has_verdict())
        .collect();
    let settled: HashSet<&str> = probes
        .iter()
        .filter(|probe| probe.agrees)
        .map(|probe| probe.commit.as_str())
        .collect();
    // git keeps only the last commit of the new kind, so that must be the nearest.
    probes.sort_by_key(|probe| {
        probe.verdict() == new && status.candidates.iter().any(|candidate| candidate.hash == probe.commit)
    });
    let mut written: HashSet<&str> = older.iter().map(String::as_str).chain([newer]).collect();
    for probe in probes {
        let stands = probe.agrees || probe.verdict() == Verdict::Skip && !settled.contains(probe.commit.as_str());
        let by = if probe.source == "test" {
            format!("on {}", line(&probe.worker))
        } else {
            line(&probe.reason)
        };
        out!(
            "# {}: [{}] {} ({by}{})",
            term(probe.verdict()),
            probe.commit,
            line(&probe.subject),
            if stands { "" } else { "; outweighed" }
        );
        if stands && written.insert(&probe.commit) {
            out!("git bisect {} {}", term(probe.verdict()), probe.commit);
        }
    }
    Ok(())
}

//! `polysect log`: prints a bisect as a log that `git bisect replay` accepts.

use std::collections::HashSet;

use anyhow::Result;
use polysect_client::facts;
use polysect_proto::{Probe, Spec, Status, Verdict};
use polysect_text::safe::line;

use crate::place::Target;
use crate::session::Session;

pub async fn run(target: Target) -> Result<()> {
    let (_session, status) = Session::find(&target).await?;
    // In a comment, `: [` would be read as the start of a hash.
    let headline = line(&status.headline()).replace(": [", ": (");
    out!("# polysect {}: {headline}", status.id);
    out!("git bisect start {}", start_arguments(status.spec()));
    print_verdicts(&status);
    Ok(())
}

fn start_arguments(spec: &Spec) -> String {
    let (newer, older) = spec.ends();
    let mut words = Vec::new();
    if spec.find_fix {
        words.extend(["--term-new=fixed", "--term-old=broken"]);
    }
    if spec.first_parent {
        words.push("--first-parent");
    }
    words.push(newer);
    words.extend(older.iter().map(String::as_str));
    // git reads these words only if each is in quotes.
    format!("'{}'", words.join("' '"))
}

/// git believes every line, so only verdicts that fit the likeliest culprit become commands. The rest are comments.
fn print_verdicts(status: &Status) {
    let spec = status.spec();
    let counts = |probe: &&Probe| probe.counts && probe.has_verdict();
    let mut observations: Vec<&Probe> = status.probes.iter().filter(counts).collect();
    let agreeing = observations.iter().filter(|probe| probe.agrees);
    let settled: HashSet<&String> = agreeing.map(|probe| &probe.commit).collect();

    // Of the commits on the newer side, git keeps only the last in the log. So a candidate goes last.
    let newer_side = Verdict::bad_if(!spec.find_fix);
    observations.sort_by_key(|probe| probe.verdict() == newer_side && facts::is_candidate(status, &probe.commit));

    let (newer, older) = spec.ends();
    let mut written: HashSet<&str> = older.iter().map(String::as_str).chain([newer]).collect();
    for probe in observations {
        let term = term(spec, probe.verdict());
        let is_only_skipped = probe.verdict() == Verdict::Skip && !settled.contains(&probe.commit);
        let stands = probe.agrees || is_only_skipped;
        let mut grounds = match probe.source.as_str() {
            "test" => format!("on {}", line(&probe.worker)),
            _ => line(&probe.reason),
        };
        if !stands {
            grounds += "; outweighed";
        }
        out!("# {term}: [{}] {} ({grounds})", probe.commit, line(&probe.subject));
        if stands && written.insert(&probe.commit) {
            out!("git bisect {term} {}", probe.commit);
        }
    }
}

fn term(spec: &Spec, verdict: Verdict) -> String {
    match verdict {
        Verdict::Good if spec.find_fix => "fixed".to_owned(),
        Verdict::Bad if spec.find_fix => "broken".to_owned(),
        other => other.word(),
    }
}

//! Ranking a range's commits by how much their words are like the symptom's.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use polysect_proto::Spec;
use polysect_store::mirror::Mirror;

use super::paths::{is_beside_the_program, is_generated};
use super::words::{Field, Query};

const MOST_RANKED: usize = 300;
/// A larger range has the changes of only its likeliest commits read.
const MOST_READ: usize = 4000;
/// What has not been read by then is left out.
const TIME: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Document {
    hash: String,
    message: Field,
    paths: Field,
    changes: Field,
    changes_the_program: bool,
}

/// Reads `git log`: for each commit a line of `\x01` and its hash, its message, a line of `\x02`, and its changes.
fn read(mirror: &Mirror, query: &Query, words: &[String], deep: bool) -> anyhow::Result<Vec<Document>> {
    let detail: &[&str] = if deep {
        &["--raw", "-p", "-U0", "--no-ext-diff", "--no-textconv"]
    } else {
        &["--raw"]
    };
    let log = mirror
        .git([
            "log",
            "--format=%x01%H%n%B%n%x02",
            "--no-renames",
            "--no-color",
            "--no-show-signature",
        ])
        .args(detail)
        .args(words);
    // A partial clone would fetch each commit's files one by one.
    let mut git = log
        .env("GIT_NO_LAZY_FETCH", "1")
        .unattended()
        .into_command()
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let (mut documents, deadline) = (Vec::<Document>::new(), Instant::now() + TIME);
    let (mut in_message, mut counts) = (false, false);
    for line in BufReader::new(git.stdout.take().expect("piped"))
        .split(b'\n')
        .map_while(Result::ok)
        .take_while(|_| Instant::now() < deadline)
    {
        let line = String::from_utf8_lossy(&line[..line.len().min(400)]);
        if let Some(hash) = line
            .strip_prefix('\x01')
            .filter(|hash| polysect_store::git::is_hash(hash))
        {
            documents.push(Document {
                hash: hash.to_owned(),
                ..Document::default()
            });
            in_message = true;
            continue;
        }
        let Some(document) = documents.last_mut() else { continue };
        if in_message {
            in_message = line != "\x02";
            query.count(&line, &mut document.message);
        } else if let Some((_, path)) = line.split_once('\t').filter(|_| line.starts_with(':')) {
            query.count(path, &mut document.paths);
            document.changes_the_program |= !is_beside_the_program(path);
        } else if let Some(names) = line.strip_prefix("diff --git ") {
            counts = !is_generated(names.trim_end_matches('"'));
        } else if counts && line.starts_with(['+', '-', '@']) && !line.starts_with("+++ ") && !line.starts_with("--- ")
        {
            query.count(&line, &mut document.changes);
        }
    }
    git.kill()?;
    git.wait()?;
    Ok(documents)
}

fn ranked(query: &Query, documents: Vec<Document>) -> Vec<(String, f64)> {
    let score = |field: fn(&Document) -> &Field| query.score(documents.iter().map(field));
    let scores = [
        score(|document| &document.message),
        score(|document| &document.paths),
        score(|document| &document.changes),
    ];
    let total = |(place, document): (usize, Document)| {
        (
            document.hash,
            scores.iter().map(|scores| scores[place]).sum::<f64>()
                * if document.changes_the_program { 1.0 } else { 0.25 },
        )
    };
    let mut ranked: Vec<(String, f64)> = documents.into_iter().enumerate().map(total).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked
}

/// The likeliest commits with their weights. Scores of unlike ranges do not compare, so a weight follows mainly the rank.
pub fn commits(mirror: &Mirror, spec: &Spec, query: &Query, deep: bool) -> anyhow::Result<Vec<(String, f64)>> {
    let mut words = crate::range::span(spec);
    let merges = if spec.first_parent {
        "--diff-merges=first-parent"
    } else {
        "--no-merges"
    }
    .to_owned();
    if deep
        && mirror
            .git(["rev-list", "--count"])
            .args(&words)
            .text()?
            .parse::<usize>()?
            > MOST_READ
    {
        let likeliest = ranked(
            query,
            read(mirror, query, &[words, vec![merges.clone()]].concat(), false)?,
        );
        words = likeliest
            .into_iter()
            .take(MOST_READ / 4)
            .map(|(hash, _)| hash)
            .chain(["--no-walk".to_owned()])
            .collect();
    }
    words.push(merges);
    let mut ranked = ranked(query, read(mirror, query, &words, deep)?);
    ranked.retain(|(_, score)| *score > 0.0);
    let weigh = |((hash, score), rank): ((String, f64), u32)| (hash, score * score / f64::from(rank));
    Ok(ranked.into_iter().take(MOST_RANKED).zip(1..).map(weigh).collect())
}

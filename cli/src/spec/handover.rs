//! Handing a bisect's source to a fleet: every tree in the range, with its submodules and LFS files.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result};
use polysect_agent::submodule;
use polysect_proto::{BlobPiece, PackPiece, short};
use polysect_store::chunks;
use polysect_store::git::{GitError, is_hash, setting};
use polysect_store::mirror::{Manifest, Mirror};
use polysect_text::{count, key};

use super::Draft;
use crate::session::Session;

/// The user's settings that bear on a checkout or on a script's own git commands, and hold no secret.
const SHARED_SETTINGS: [&str; 9] = [
    "core.autocrlf",
    "core.eol",
    "core.whitespace",
    "user.name",
    "user.email",
    "filter.",
    "apply.",
    "merge.",
    "advice.",
];

/// Objects with their paths, as `git rev-list --objects` lists them. A partial clone's gaps are fetched first.
fn objects(mirror: &Mirror, flags: &[&str], revisions: &[String]) -> Result<Vec<String>> {
    let promisor = mirror
        .git(["config", "--get-regexp", r"^remote\..*\.promisor$", "true"])
        .lines()
        .unwrap_or_default();
    let promisor = promisor
        .first()
        .and_then(|line| line.strip_prefix("remote.")?.strip_suffix(".promisor true"));
    let mut lacked = Vec::new();
    loop {
        let listed = mirror
            .git(["rev-list", "--objects", "--missing=print"])
            .args(flags)
            .args(["--stdin"])
            .lines_in(revisions)
            .lines()?;
        let (missing, here): (Vec<String>, Vec<String>) = listed.into_iter().partition(|line| line.starts_with('?'));
        let Some(remote) = promisor.filter(|_| !missing.is_empty() && missing != lacked) else {
            return Ok(here);
        };
        let fetch = [
            "-c",
            "fetch.negotiationAlgorithm=noop",
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--filter=blob:none",
            "--stdin",
            remote,
        ];
        mirror
            .git(fetch)
            .lines_in(missing.iter().map(|line| &line[1..]))
            .bytes()
            .context("this partial clone lacks files of the range, and cannot fetch them")?;
        lacked = missing;
    }
}

fn hash(line: &str) -> &str {
    line.split(' ').next().unwrap_or(line)
}

/// The submodule commits that the range and these other commits need.
fn submodule_commits(mirror: &Mirror, span: &[String], others: &[String]) -> Result<Vec<String>> {
    let commits = mirror.git(["rev-list", "--stdin"]).lines_in(span).bytes()?;
    let (mut changing, mut current) = (others.iter().cloned().collect::<BTreeSet<_>>(), String::new());
    for line in mirror
        .git(["diff-tree", "--stdin", "-r", "-m", "--root", "--no-renames"])
        .input(commits)
        .lines()?
    {
        match line.split(' ').nth(1) {
            None => current = line,
            Some(mode) if mode == "160000" || line.ends_with("\t.gitmodules") => drop(changing.insert(current.clone())),
            Some(_) => {}
        }
    }
    let mut needed = BTreeSet::new();
    for commit in changing {
        match submodule::all(mirror, &commit) {
            Err(GitError::Refused(why)) => {
                say!(
                    "warning: {} cannot be tested: {}",
                    short(&commit),
                    crate::show::line(&why)
                )
            }
            links => needed.extend(links?.into_iter().map(|link| link.commit)),
        }
    }
    Ok(needed.into_iter().collect())
}

/// Stores the content of each LFS pointer among the objects as a git blob, and returns their manifest lines.
fn lfs_lines(draft: &Draft, listed: &[String]) -> Result<Vec<String>> {
    let mirror = &draft.mirror;
    let attributes = listed
        .iter()
        .filter(|line| line.ends_with(".gitattributes"))
        .map(|line| hash(line));
    if !mirror
        .git(["cat-file", "--batch"])
        .lines_in(attributes)
        .text()?
        .contains("filter=lfs")
    {
        return Ok(Vec::new());
    }
    let sizes = mirror
        .git(["cat-file", "--batch-check=%(objectname) %(objecttype) %(objectsize)"])
        .lines_in(listed.iter().map(|line| hash(line)))
        .lines()?;
    let small = sizes.iter().filter(|line| {
        line.split_once(" blob ")
            .is_some_and(|(_, size)| size.parse().is_ok_and(|size: u64| (100..1024).contains(&size)))
    });
    let contents = mirror
        .git(["cat-file", "--batch"])
        .lines_in(small.map(|line| hash(line)))
        .text()?;
    let mut lines = BTreeSet::new();
    for rest in contents
        .split("\nversion https://git-lfs.github.com/spec/v1\noid sha256:")
        .skip(1)
    {
        let mut fields = rest.lines();
        let (Some(sha256), Some(size)) = (fields.next().filter(|sha256| is_hash(sha256)), fields.next()) else {
            continue;
        };
        let stored = || {
            [draft.repo.lfs_file(sha256), mirror.lfs_file(sha256)]
                .into_iter()
                .find(|path| path.is_file())
        };
        if stored().is_none() {
            let file = tempfile::NamedTempFile::new()?;
            let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{sha256}\n{size}\n");
            std::fs::write(&file, pointer)?;
            let mut smudge = mirror.git(["lfs", "smudge"]).into_command();
            smudge
                .stdin(file.reopen()?)
                .stdout(std::process::Stdio::null())
                .stderr(std::process::Stdio::null())
                .status()?;
        }
        match stored() {
            Some(path) => drop(lines.insert(format!(
                "{} {sha256}",
                mirror.git(["hash-object", "-w", "--no-filters", "--"]).args([path]).text()?
            ))),
            None => {
                say!(
                    "warning: the LFS file {} cannot be had, so commits that need it cannot be tested",
                    short(sha256)
                )
            }
        }
    }
    Ok(lines.into_iter().collect())
}

/// Rewrites the spec's source for a fleet.
fn describe(draft: &mut Draft) -> Result<()> {
    let (mirror, spec) = (&draft.mirror, &draft.spec);
    let refs = draft
        .repo
        .git([
            "for-each-ref",
            "--format=%(objectname) %(*objectname) %(objecttype)%(*objecttype) %(refname)",
            "refs/heads",
            "refs/remotes",
            "refs/tags",
        ])
        .lines()?;
    let refs: Vec<(&str, &str, &str)> = refs
        .iter()
        .filter_map(|line| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            [object, "", "commit", name] => Some((object, object, name)),
            [object, commit, "tagcommit", name] => Some((object, commit, name)),
            _ => None,
        })
        .collect();
    // A script may merge or pick from a branch that it names. Other branches stay private.
    let words: HashSet<&str> = draft
        .scripts
        .split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c))
        .collect();
    let named = refs
        .iter()
        .filter(|(_, _, name)| name.splitn(3, '/').nth(2).is_some_and(|name| words.contains(name)))
        .map(|(_, commit, _)| (*commit).to_owned());
    let hashes = words
        .iter()
        .filter(|word| word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .take(50)
        .filter_map(|word| draft.repo.commit("", word).ok());
    let picked = spec.fixes.iter().flat_map(|fix| fix.fixed_by.first()).cloned();
    let extra: Vec<String> = named
        .chain(hashes)
        .chain(picked)
        .chain(spec.check.iter().cloned())
        .collect();

    let (tip, older) = spec.ends();
    let span: Vec<String> = [tip.to_owned()]
        .into_iter()
        .chain(extra.iter().cloned())
        .chain(older.iter().map(|end| format!("^{end}")))
        .collect();
    let boundary = mirror
        .git(["rev-list", "--boundary", "--stdin"])
        .lines_in(&span)
        .lines()?;
    let whole: Vec<String> = boundary
        .iter()
        .filter_map(|line| line.strip_prefix('-'))
        .map(str::to_owned)
        .chain(older.iter().cloned())
        .chain(extra)
        .collect();
    let mut listed = [objects(mirror, &[], &span)?, objects(mirror, &["--no-walk"], &whole)?].concat();

    let ranges = spec
        .skips
        .iter()
        .chain(spec.fixes.iter().filter_map(|fix| fix.range.as_ref()))
        .flat_map(|range| &range.words);
    let others = ranges
        .chain(spec.fixes.iter().map(|fix| &fix.broken_by))
        .map(|word| word.trim_start_matches('^'))
        .filter(|word| !word.is_empty());
    let history = mirror
        .git(["rev-list", "--stdin"])
        .lines_in(whole.iter().map(String::as_str).chain([tip]).chain(others))
        .lines()?;
    let known: HashSet<&str> = history.iter().map(String::as_str).collect();
    let refs: Vec<_> = refs
        .into_iter()
        .filter(|(_, commit, _)| known.contains(commit))
        .collect();

    if listed.iter().any(|line| line.ends_with(" .gitmodules")) {
        let commits = submodule_commits(mirror, &span, &whole)?;
        listed.extend(objects(mirror, &["--no-walk"], &commits)?);
        // A shallow submodule has no history to give.
        listed.extend(
            mirror
                .git(["rev-list", "--stdin"])
                .lines_in(&commits)
                .lines()
                .unwrap_or_default(),
        );
    }
    let lfs = lfs_lines(draft, &listed)?;
    let mut seen = HashSet::new();
    let all = history
        .iter()
        .map(String::as_str)
        .chain(refs.iter().map(|(object, ..)| *object))
        .chain(listed.iter().map(|line| hash(line)));
    let manifest: String = lfs
        .iter()
        .map(String::as_str)
        .chain(all.filter(|object| is_hash(object)))
        .filter(|line| seen.insert(hash(line)))
        .flat_map(|line| [line, "\n"])
        .collect();

    let refs: String = refs
        .iter()
        .map(|(object, _, name)| format!("{object} {name}\n"))
        .collect();
    let shared = draft
        .repo
        .settings()?
        .into_iter()
        .filter(|(key, ..)| SHARED_SETTINGS.iter().any(|start| key.starts_with(start)));
    let source = draft.spec.source.get_or_insert_default();
    // Clones of one project share a mirror, so that each uploads only what is new.
    source.key = format!("f{}", key(history.last().into_iter().chain(&source.shallow)));
    source.git_config = shared.map(|(key, value, _)| setting(&key, &value)).collect();
    (source.manifest, source.refs) = (draft.blobs.put(manifest.as_bytes())?, draft.blobs.put(refs.as_bytes())?);
    Ok(())
}

/// Gives the coordinator whatever it lacks of the draft.
pub async fn hand_over(draft: &mut Draft, session: &Session) -> Result<()> {
    tokio::task::block_in_place(|| describe(draft))?;
    let source = draft.spec.source();
    for digest in draft.spec.blobs() {
        let path = draft.blobs.path(digest)?;
        let pieces = || {
            chunks::sent(
                BlobPiece {
                    digest: digest.to_owned(),
                    data: Vec::new(),
                },
                chunks::from_file(path.clone()),
                |data| BlobPiece {
                    data,
                    ..Default::default()
                },
            )
        };
        session
            .call(async |fleet| fleet.bisects().put_blob(pieces()).await)
            .await?;
    }
    let wanted = session
        .call(async |fleet| fleet.bisects().find_missing(source.clone()).await)
        .await?
        .wanted;
    let lacking = wanted.iter().map(|bits| bits.count_ones() as usize).sum();
    if lacking > 0 {
        say!("Uploading {}", count(lacking, "git object"));
        let manifest = Manifest::read(&draft.blobs.path(&source.manifest)?)?;
        let first = || PackPiece {
            key: source.key.clone(),
            data: Vec::new(),
        };
        let pieces = || {
            chunks::sent(
                first(),
                chunks::from_command(draft.mirror.pack(&manifest, &wanted)),
                |data| PackPiece {
                    data,
                    ..Default::default()
                },
            )
        };
        session
            .call(async |fleet| fleet.bisects().put_pack(pieces()).await)
            .await
            .context("the upload failed")?;
    }
    Ok(())
}

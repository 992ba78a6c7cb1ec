//! Uploads a bisect's source and blobs to a fleet's coordinator.

use anyhow::{Context, Result};
use polysect_agent::submodule::{self, Link};
use polysect_proto::{BlobPiece, PackPiece, Spec, short};
use polysect_repo::user::manifest::{self, Checkout, Needs};
use polysect_repo::user::{Repo, refs, settings, tool_files};
use polysect_store::chunks;
use polysect_store::git::GitError;
use polysect_store::mirror::{Manifest, Mirror};
use polysect_text::safe;
use polysect_text::{count, key};

use super::draft::Draft;
use crate::session::Session;

/// Gives the coordinator whatever it lacks of the draft.
pub async fn hand_over(draft: &mut Draft, repo: &Repo, session: &Session) -> Result<()> {
    tokio::task::block_in_place(|| describe_source(draft, repo))?;
    for digest in draft.spec.blobs() {
        upload_blob(draft, digest, session).await?;
    }
    upload_objects(draft, session).await
}

/// Rewrites the spec's source for agents, which cannot borrow from the user's repository.
fn describe_source(draft: &mut Draft, repo: &Repo) -> Result<()> {
    let mut needs = needs(&draft.spec, &draft.scripts);
    let stashes = refs::stashes_used(repo, &draft.all_scripts);
    if !stashes.is_empty() {
        say!(
            "A command reads your stash, so the fleet gets the newest {} of its entries",
            stashes.len()
        );
    }
    needs.with_files.extend(stashes.iter().cloned());
    let listing = manifest::list(repo, &draft.mirror, needs, |outer| {
        submodules_of(&draft.mirror, outer, &draft.spec.source().empty_submodules)
    })?;
    for sha256 in &listing.missing_lfs_files {
        let file = short(sha256);
        say!("warning: the LFS file {file} cannot be had, so commits that need it cannot be tested");
    }

    if let Some(filter) = settings::required_filters(repo)?.first()
        && !tool_files::list(repo).is_empty()
    {
        draft.spec.lacks.push(format!(
            "agents get nothing that tools keep in your .git, such as keys. If the filter `{filter}` needs that, \
             no commit checks out there: bisect without --coordinator"
        ));
    }

    let source = draft.spec.source.get_or_insert_default();
    let is_listed = |name: &str| listing.refs.contains(&format!(" {}\n", name.trim_end()));
    source.git_files.retain(|path, text| match text.strip_prefix("ref: ") {
        Some(target) => is_listed(target),
        None if path == refs::STASH_LOG => {
            let is_sent = |line: &&str| stashes.iter().any(|stash| line.starts_with(stash));
            *text = text.split_inclusive('\n').filter(is_sent).collect();
            !text.is_empty()
        }
        None => true,
    });
    // Clones of one project share a mirror, so that each uploads only what is new.
    source.key = format!(
        "f{}{}",
        key(listing.root.iter().chain(&source.shallow)),
        repo.key_suffix()
    );
    source.git_config = settings::for_fleet(repo)?;
    source.manifest = draft.blobs.put(listing.manifest.as_bytes())?;
    source.refs = draft.blobs.put(listing.refs.as_bytes())?;
    Ok(())
}

fn needs<'a>(spec: &'a Spec, scripts: &'a str) -> Needs<'a> {
    let (newer, older) = spec.ends();
    let picked = spec.fixes.iter().filter_map(|fix| fix.fixed_by.first());

    let patched_ranges = spec.fixes.iter().filter_map(|fix| fix.range.as_ref());
    let range_ends = spec.skips.iter().chain(patched_ranges).flat_map(|range| &range.words);
    let breaks = spec.fixes.iter().map(|fix| &fix.broken_by);
    let named = range_ends.chain(breaks).map(|word| word.trim_start_matches('^'));
    Needs {
        newer,
        older,
        with_files: picked.chain(&spec.check).cloned().collect(),
        without_files: named.filter(|hash| !hash.is_empty()).collect(),
        scripts,
        descends: spec.descend && spec.check.is_empty(),
        pinned: (spec.pins.iter().filter(|pin| !pin.revisions.is_empty()))
            .map(|pin| pin.revisions.values().cloned().collect())
            .collect(),
    }
}

/// A submodule that cannot be fetched makes its commit untestable, but the bisect can still run.
fn submodules_of(mirror: &Mirror, outer: Checkout, empty: &[String]) -> Result<Vec<Checkout>, GitError> {
    let commit = &outer.commit;
    let mut link = submodule::top(mirror, commit);
    if !outer.name.is_empty() {
        (link.name, link.url) = (outer.name, Some(outer.url));
    }
    let checkout = |link: Link| Checkout {
        name: link.name,
        url: link.url.unwrap_or_default(),
        commit: link.commit,
    };
    match submodule::inside(mirror, &link, empty, &[]) {
        Ok(links) => Ok(links.into_iter().map(checkout).collect()),
        Err(GitError::Refused(why)) => {
            say!("warning: {} cannot be tested: {}", short(commit), safe::line(&why));
            Ok(Vec::new())
        }
        Err(error) => Err(error),
    }
}

async fn upload_blob(draft: &Draft, digest: &str, session: &Session) -> Result<()> {
    let path = draft.blobs.path(digest)?;
    let piece = |digest: &str, data| BlobPiece {
        digest: digest.to_owned(),
        data,
    };
    let pieces = || {
        let content = chunks::from_file(path.clone());
        chunks::sent(piece(digest, Vec::new()), content, move |data| piece("", data))
    };
    session
        .call(async |fleet| fleet.bisects().put_blob(pieces()).await)
        .await?;
    Ok(())
}

async fn upload_objects(draft: &Draft, session: &Session) -> Result<()> {
    let source = draft.spec.source();
    let missing = session.call(async |fleet| fleet.bisects().find_missing(source.clone()).await);
    // A bit for each line of the manifest.
    let wanted = missing.await?.wanted;
    let objects = wanted.iter().map(|bits| bits.count_ones() as usize).sum();
    if objects == 0 {
        return Ok(());
    }

    say!("Uploading {}", count(objects, "git object"));
    let manifest = Manifest::read(&draft.blobs.path(&source.manifest)?)?;
    let piece = |key: &str, data| PackPiece {
        key: key.to_owned(),
        data,
    };
    let pieces = || {
        let pack = chunks::from_command(draft.mirror.pack(&manifest, &wanted));
        chunks::sent(piece(&source.key, Vec::new()), pack, move |data| piece("", data))
    };
    let uploaded = session.call(async |fleet| fleet.bisects().put_pack(pieces()).await);
    uploaded.await.context("the upload failed")?;
    Ok(())
}

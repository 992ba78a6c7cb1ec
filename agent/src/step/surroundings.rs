//! Watching what a step does outside its checkout, and putting that into its outcome.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use polysect_store::blocking;

use super::context::Step;
use crate::outside::View;

/// When the step began, by each watch that there is.
pub struct Before {
    writes: Option<Instant>,
    reads: Option<Instant>,
}

pub async fn before(step: &Step) -> Before {
    let (agent, lease) = (step.agent.clone(), step.lease.clone());
    blocking(move || Before {
        writes: agent.with_writes(|writes| writes.catch_up()),
        reads: agent.with_reads(&lease, |reads, _| reads.catch_up()),
    })
    .await
}

/// Gives the checkout a new view of the home folder, if it has just been cleaned or, in place, flipped.
pub async fn renew_home(step: &Step, view: PathBuf) -> io::Result<()> {
    let is_fresh = match step.outcome.distance {
        None => step.lease.clean,
        Some(distance) => distance > 0 && step.lease.after.is_some() && step.lease.in_place().is_some(),
    };
    let additions = step.additions();
    if is_fresh {
        blocking(move || View::new(&additions, &view).renew()).await?;
    }
    Ok(())
}

pub async fn after(step: &mut Step, before: Before) -> io::Result<()> {
    let (agent, lease, additions) = (step.agent.clone(), step.lease.clone(), step.additions());
    let Some(checkout) = &mut step.checkout else {
        return Ok(());
    };
    let (root, view) = (checkout.root.clone(), checkout.home_view());
    let (hidden, read) = blocking(move || {
        let written = before
            .writes
            .and_then(|start| agent.with_writes(|writes| writes.since(start)));
        additions.record(&written.unwrap_or_default())?;
        let view = View::new(&additions, &view);
        view.leave()?;
        let unlike = |start| agent.with_reads(&lease, |reads, named| reads.unlike(&root, start, named));
        io::Result::Ok((view.first_hidden().cloned(), before.reads.and_then(unlike)))
    })
    .await?;
    step.outcome.read_elsewhere = read.unwrap_or_default();

    let Some(hidden) = hidden else {
        return Ok(());
    };
    if checkout.home_view().exists() {
        step.outcome.hidden_in_home = hidden.to_string_lossy().into_owned();
    } else if checkout.contents.leftovers == 0 && step.lease.settings.in_place.is_none() {
        // The step may have used what another commit left there, so it was not clean.
        checkout.contents.leftovers = fastrand::u64(1..);
        step.outcome.leftovers ^= checkout.contents.leftovers;
        checkout.save()?;
    }
    Ok(())
}

//! Gives the user's checkout back after `--in-place`: at a halt, at the end, and after a crash.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use polysect_agent::in_place::{self, Kept, Occasion, UserRepository};
use polysect_agent::pool;
use polysect_client::error::usage;
use polysect_client::facts;
use polysect_proto::{State, Status};
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::terminal::print::warn;

/// How often to look whether a halt's last step has let go of the checkout.
const PAUSE: Duration = Duration::from_millis(100);

/// The checkout that the bisect's steps run in, if that is the user's own.
fn checkout_of(status: &Status) -> Result<Option<UserRepository>> {
    let steps = status.spec().steps();
    if steps.in_place.is_empty() || steps.in_copies {
        return Ok(None);
    }
    Ok(Some(UserRepository::open(Path::new(&steps.in_place))?))
}

/// Keeps other runs out of the checkout, for as long as the file is open.
pub fn lock(status: &Status) -> Result<Option<File>> {
    let lock = |checkout: UserRepository| checkout.try_lock_run()?.ok_or_else(|| in_use(&checkout));
    checkout_of(status)?.map(lock).transpose()
}

fn in_use(checkout: &UserRepository) -> anyhow::Error {
    let root = checkout.root.display();
    usage(format!(
        "another run is bisecting in {root} with --in-place; wait for it, or stop it"
    ))
}

/// While a checkout is borrowed, its HEAD and its files are not the user's.
pub fn refuse_if_borrowed(checkout: &UserRepository) -> Result<()> {
    if !checkout.is_borrowed() {
        return Ok(());
    }
    let root = checkout.root.display();
    Err(match checkout.try_lock_run()? {
        None => in_use(checkout),
        Some(_) => usage(format!(
            "a run with --in-place was killed, and {root} is still at one of its commits; \
             `polysect cancel` gives it back, and `polysect resume` goes on"
        )),
    })
}

/// For when a run has stopped its last step.
pub fn finish(status: &Status, state_dir: &Path) -> Result<()> {
    if !facts::is_unfinished(status) {
        pool::remove_copies(state_dir, &status.id)?;
    }
    checkout_of(status)?.map_or(Ok(()), |checkout| restore(&checkout, Occasion::RunRests))
}

/// Never returns. The next step borrows the checkout again.
pub async fn give_back_at_halts(mut statuses: watch::Receiver<Status>) {
    loop {
        let status = statuses.borrow_and_update().clone();
        let is_waiting = status.state() == State::Halted && facts::running(&status).next().is_none();
        if is_waiting && let Ok(Some(checkout)) = checkout_of(&status) {
            match restore(&checkout, Occasion::RunRests) {
                Ok(()) if checkout.is_borrowed() => {
                    tokio::time::sleep(PAUSE).await;
                    continue;
                }
                Ok(()) => {}
                Err(error) => warn("--in-place", &error),
            }
        }
        if statuses.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

/// Gives back the bisect's checkout if a run that has died had borrowed it.
pub fn recover_for(status: &Status) -> Result<()> {
    match status.spec().steps().in_place.as_str() {
        "" => Ok(()),
        root => recover(Path::new(root)),
    }
}

/// The same for the checkout at `root`.
pub fn recover(root: &Path) -> Result<()> {
    let Some(checkout) = UserRepository::open(root).ok().filter(UserRepository::is_borrowed) else {
        return Ok(());
    };
    match checkout.try_lock_run()? {
        Some(_lock) => restore(&checkout, Occasion::RunDied),
        None => Ok(()),
    }
}

fn restore(checkout: &UserRepository, occasion: Occasion) -> Result<()> {
    let root = checkout.root.display();
    let failed = || format!("{root} could not be given back; your work is saved, and `polysect cancel` tries again");
    let Some(kept) = block_in_place(|| in_place::give_back(checkout, occasion)).with_context(failed)? else {
        return Ok(());
    };
    if !kept.iter().any(|kept| matches!(kept, Kept::Work(_))) {
        say!("Your checkout is back as it was.");
    }
    for kept in kept {
        match kept {
            Kept::Changes(folder) => say!(
                "Changes that a step or a person made to it meanwhile are in {}.",
                folder.display()
            ),
            Kept::Work(folder) => say!(
                "{root} has been worked in since the bisect took it, so it is left as it is. \
                 Your work from before is in {}: its files, and patches for `git apply`.",
                folder.display()
            ),
        }
    }
    Ok(())
}

//! A test on a rig: lock it, check it, copy the build, install, reboot, test, and fetch the files that the test left.

mod reports;
mod restart;
mod rig_step;

use std::fs;
use std::io;
use std::time::{Duration, Instant};

use polysect_store::{archive, blocking, limits};

use super::context::Step;
use super::reports::{KEPT_IN, Reports};
use crate::outcome::{End, FaultKind, Phase};
use crate::rig::Extras;
use crate::stop::Stop;
use rig_step::{RigStep, TESTS_FILE, cancelled_for};

/// How long after a cancellation the test's files may still be fetched.
const FETCH_GRACE: Duration = Duration::from_secs(20);

pub async fn run(step: &mut Step, host: &str) -> Result<(), Stop> {
    step.enter(Phase::Deploy);
    step.outcome.leftovers = step.lease.leftovers;
    let agent = step.agent.clone();
    let Some(rig) = agent.rig(host) else {
        return Err(Stop::fault(FaultKind::RigUnfit, "this agent has no such rig"));
    };
    let mut on_rig = RigStep::new(step, rig);

    let started = Instant::now();
    let result = deploy_and_test(&mut on_rig).await;
    on_rig.step.outcome.test_ms = started.elapsed().as_millis() as u64;

    // The next step should find the rig working and unlocked.
    if result.as_ref().is_err_and(|stop| stop.is_fault(FaultKind::RigLost)) {
        rig.transport.disconnect().await;
        if rig.transport.connect().await.is_err() && restart::reset(&on_rig).await.is_err() {
            tracing::warn!("{} did not come back", rig.host());
        }
    }
    on_rig.unlock().await;
    result
}

async fn deploy_and_test(on_rig: &mut RigStep<'_>) -> Result<(), Stop> {
    stage(on_rig).await?;
    match lock_and_check(on_rig).await {
        Err(stop) if stop.is_fault(FaultKind::RigUnfit) && restart::reset(on_rig).await? => {
            lock_and_check(on_rig).await?
        }
        checked => checked?,
    }
    on_rig.step.outcome.folder = on_rig.remote_root();
    let lease = on_rig.step.lease.clone();
    let commands = &lease.settings.rig;
    let stage = on_rig.step.folder.stage();
    let tree = on_rig.remote_tree();
    let rig = on_rig.rig;
    let push = |extras| rig.transport.push(&stage, &tree, extras);

    on_rig.renewing_lock(push(Extras::Delete)).await?;
    on_rig.run_command(Phase::Install, &commands.install).await?;
    if !commands.reboot.is_empty() {
        restart::reboot(on_rig, &commands.reboot).await?;
        // The folder may have been on a RAM disk.
        on_rig.renewing_lock(push(Extras::Keep)).await?;
    }
    on_rig.run_command(Phase::RigRuns, &commands.runs).await?;
    let expected = Reports::expect(on_rig.step, on_rig.step.folder.out().join(KEPT_IN)).await?;
    reports::clear(on_rig).await?;
    let tested = on_rig.run_command(Phase::Test, &lease.settings.test_line).await;
    if matches!(tested, Err(Stop(End::Fault(_)))) {
        return tested;
    }
    reports::move_to_out(on_rig).await?;
    match (fetch_out(on_rig).await, expected) {
        (Ok(()), Some(expected)) => on_rig.step.outcome.report = Some(blocking(|| expected.collect()).await),
        // A report that was lost on the way is the rig's fault, and not the commit's.
        (Err(stop), Some(_)) => return Err(stop),
        (Err(stop), None) => tracing::warn!("BISECT_OUT was not fetched from {}: {stop:?}", rig.host()),
        (Ok(()), None) => {}
    }
    tested
}

/// Unpacks the artifact and the carried files into the local folder that is then copied to the rig.
async fn stage(on_rig: &RigStep<'_>) -> Result<(), Stop> {
    let step = &*on_rig.step;
    let transfers = &step.agent.transfers;
    let lease = &step.lease;
    let mut archives = vec![step.or_cancel(transfers.artifact(lease.id, &lease.artifact)).await?];
    if !lease.settings.carried.is_empty() {
        let carried = transfers.blob(lease.id, &lease.settings.carried);
        archives.push(step.or_cancel(carried).await?);
    }
    let stage = step.folder.stage();
    let root = on_rig.staged_root();
    let tests = step.folder.tests();
    blocking(move || {
        fs::create_dir_all(root)?;
        for path in archives {
            archive::unpack(&path, &stage)?;
        }
        fs::copy(tests, stage.join(TESTS_FILE))?;
        io::Result::Ok(())
    })
    .await?;
    Ok(())
}

/// Takes the rig's lock, and runs the health check.
async fn lock_and_check(on_rig: &mut RigStep<'_>) -> Result<(), Stop> {
    on_rig.lock().await?;
    let health = on_rig.health_command().to_owned();
    match on_rig.run_command(Phase::Deploy, &health).await {
        Err(Stop(End::Exit(_) | End::TimeoutMs(_))) => {
            let message = match on_rig.step.outcome.output.tail.lines().last() {
                Some(line) => format!("its health check failed: {line}"),
                None => "its health check failed".to_owned(),
            };
            Err(Stop::fault(FaultKind::RigUnfit, message))
        }
        checked => checked,
    }
}

/// Fetches `BISECT_OUT`, even if the step is cancelled meanwhile.
async fn fetch_out(on_rig: &mut RigStep<'_>) -> Result<(), Stop> {
    // A fresh token takes the real one's place, so that a cancellation does not stop the copy at once.
    let cancel = std::mem::take(&mut on_rig.step.cancel);
    let remote = on_rig.remote_out();
    let local = on_rig.step.folder.out();
    let pull = on_rig.rig.transport.pull(&remote, &local, limits::KEPT);
    let fetched = tokio::select! {
        fetched = on_rig.renewing_lock(pull) => fetched,
        () = cancelled_for(&cancel, FETCH_GRACE) => Err(Stop::cancelled()),
    };
    on_rig.step.cancel = cancel;
    fetched
}

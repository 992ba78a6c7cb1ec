//! Restarting a rig: the reboot that is part of a test, and the reset of a rig that is down or unhealthy.

use std::time::{Duration, Instant};

use super::rig_step::{RigStep, cancelled_for};
use crate::outcome::{End, FaultKind, Output, Phase};
use crate::process::Ending;
use crate::stop::Stop;

const BOOT_POLL: Duration = Duration::from_millis(500);

/// Runs the reboot command on the rig, waits for the rig to come back, and locks it again.
pub async fn reboot(on_rig: &mut RigStep<'_>, line: &str) -> Result<(), Stop> {
    let old_boot = on_rig.call(on_rig.rig.boot_id()).await?;
    if old_boot.is_empty() {
        let message = "it cannot tell one boot from the next, so --reboot cannot be used";
        return Err(Stop::fault(FaultKind::RigUnfit, message));
    }
    match on_rig.run_command(Phase::Reboot, &format!("sync; {line}")).await {
        Err(Stop(End::Exit(status @ 1..128))) => {
            let message = format!("`{line}` exited with {status}: {}", on_rig.step.outcome.output.tail);
            return Err(Stop::fault(FaultKind::RigUnfit, message));
        }
        Err(stop) if stop.is_fault(FaultKind::Cancelled) => return Err(stop),
        // A reboot may well kill the command, or break the connection.
        _ => {}
    }

    // Wait even if the step is cancelled, or the next step would find the rig in the middle of its reboot.
    let cancel = std::mem::take(&mut on_rig.step.cancel);
    on_rig.rig.transport.disconnect().await;
    let came_back = tokio::select! {
        came_back = wait_for_boot(on_rig, Some(&old_boot)) => came_back,
        () = cancelled_for(&cancel, boot_timeout(on_rig)) => Ok(false),
    };
    on_rig.step.cancel = cancel;
    if !came_back? {
        let message = "the rig did not come back from its reboot";
        return Err(Stop::fault(FaultKind::RigLost, message));
    }
    on_rig.lock().await
}

/// Runs the reset command on the agent's machine, and waits for the rig. Returns false if there is no such command.
pub async fn reset(on_rig: &RigStep<'_>) -> Result<bool, Stop> {
    let line = on_rig.reset_command();
    if line.is_empty() {
        return Ok(false);
    }
    tracing::info!("resetting {}", on_rig.rig.host());
    on_rig.rig.transport.disconnect().await;
    let root = on_rig.staged_root();
    let (ending, capture) = on_rig.step.run_locally(Phase::Deploy, line, &root).await?;
    // The reset's output must not replace the test's in the outcome.
    let mut output = Output::default();
    capture.finish(&mut output)?;
    if ending != Ending::Exit(0) {
        let message = format!("it is dead or sick, and its reset failed: {}", output.tail);
        return Err(Stop::fault(FaultKind::RigUnfit, message));
    }
    if !wait_for_boot(on_rig, None).await? {
        let message = "it does not answer, even after its reset";
        return Err(Stop::fault(FaultKind::RigUnfit, message));
    }
    Ok(true)
}

fn boot_timeout(on_rig: &RigStep<'_>) -> Duration {
    Duration::from_millis(on_rig.step.lease.settings.rig.wait_ms)
}

/// Returns whether the rig answers in time, with a boot id other than `old_boot`.
async fn wait_for_boot(on_rig: &RigStep<'_>, old_boot: Option<&str>) -> Result<bool, Stop> {
    let deadline = Instant::now() + boot_timeout(on_rig);
    loop {
        let read_boot_id = async {
            on_rig.rig.transport.connect().await?;
            on_rig.rig.boot_id().await
        };
        if let Ok(boot) = on_rig.call(read_boot_id).await
            && old_boot != Some(&boot)
        {
            return Ok(true);
        }
        if Instant::now() > deadline {
            return Ok(false);
        }
        on_rig.pause(BOOT_POLL).await?;
    }
}

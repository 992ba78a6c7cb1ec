//! The thread that owns the shell: it keeps the time, takes calls in batches, and starts chores.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::chores::Workshop;
use crate::owner::{Call, Owner, WeakOwner};
use crate::shell::core::Shell;

const MOST_CALLS_PER_PASS: usize = 4096;

pub fn spawn(shell: Shell, workshop: Workshop) -> Owner {
    let (owner, calls) = Owner::new();
    let weak = owner.downgrade();
    let runtime = tokio::runtime::Handle::current();
    std::thread::spawn(move || {
        let _context = runtime.enter();
        // A coordinator without this thread would look alive and do nothing.
        if catch_unwind(AssertUnwindSafe(|| run(shell, &calls, &weak, &workshop))).is_err() {
            std::process::exit(1);
        }
    });
    owner
}

fn run(mut shell: Shell, calls: &Receiver<Call>, owner: &WeakOwner, workshop: &Workshop) {
    // Deadlines must not jump with the system's clock.
    let (epoch, started) = (shell.now, Instant::now());
    let now = || epoch + started.elapsed().as_millis() as u64;
    loop {
        let began = Instant::now();
        let wake_at = shell.pass();
        shell.counters.pass_seconds.observe(began.elapsed().as_secs_f64());
        for chore in shell.chores.queue.drain(..) {
            let Some(owner) = owner.upgrade() else {
                return;
            };
            tokio::spawn(workshop.clone().run(chore, owner));
        }

        let first = match calls.recv_timeout(Duration::from_millis(wake_at.saturating_sub(now()))) {
            Err(RecvTimeoutError::Disconnected) => return,
            first => first.ok(),
        };
        shell.now = now();
        for call in first.into_iter().chain(calls.try_iter().take(MOST_CALLS_PER_PASS)) {
            call(&mut shell);
        }
    }
}

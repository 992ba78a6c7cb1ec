//! The thread that owns the scheduler. Choosing a probe and writing the journal never hold up the event loop.

use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use crate::StateDir;
use crate::scheduler::Scheduler;

type Call = Box<dyn FnOnce(&mut Scheduler) + Send>;

/// The thread ends with the last of these.
#[derive(Clone)]
pub struct Owner(Arc<mpsc::Sender<Call>>);

impl Owner {
    /// `patience` is for each webhook.
    pub fn spawn(scheduler: Scheduler, state: StateDir, patience: Duration) -> Self {
        let (sender, calls) = mpsc::channel();
        let (owner, runtime) = (Self(Arc::new(sender)), tokio::runtime::Handle::current());
        let weak = Arc::downgrade(&owner.0);
        std::thread::spawn(move || {
            let _context = runtime.enter();
            // A coordinator without its scheduler would look alive and do nothing.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                run(scheduler, &calls, &weak, &state, patience)
            }))
            .is_err()
            {
                std::process::exit(1);
            }
        });
        owner
    }

    pub fn tell(&self, call: impl FnOnce(&mut Scheduler) + Send + 'static) {
        self.0.send(Box::new(call)).expect("the scheduler outlives its owners");
    }

    /// The call is carried out even if its caller goes away.
    pub async fn ask<T: Send + 'static>(&self, call: impl FnOnce(&mut Scheduler) -> T + Send + 'static) -> T {
        let (reply, answer) = tokio::sync::oneshot::channel();
        self.tell(move |scheduler| drop(reply.send(call(scheduler))));
        match answer.await {
            Ok(answer) => answer,
            // The scheduler has panicked, and the process is ending.
            Err(_) => std::future::pending().await,
        }
    }
}

fn run(
    mut scheduler: Scheduler,
    calls: &mpsc::Receiver<Call>,
    owner: &Weak<mpsc::Sender<Call>>,
    state: &StateDir,
    patience: Duration,
) {
    // Deadlines must not jump with the system's clock.
    let (epoch, started) = (scheduler.now, Instant::now());
    let now = || epoch + started.elapsed().as_millis() as u64;
    loop {
        let began = Instant::now();
        let wake_at = scheduler.advance();
        scheduler.metrics.pass_seconds.observe(began.elapsed().as_secs_f64());
        for announcement in std::mem::take(&mut scheduler.announcements) {
            let Some(owner) = owner.upgrade().map(Owner) else {
                return;
            };
            tokio::spawn(async move {
                announcement.deliver(patience).await;
                owner.tell(move |scheduler| scheduler.delivered(&announcement));
            });
        }
        for errand in std::mem::take(&mut scheduler.errands) {
            let Some(owner) = owner.upgrade().map(Owner) else {
                return;
            };
            tokio::spawn(errand.run(owner, state.clone()));
        }
        let first = match calls.recv_timeout(Duration::from_millis(wake_at.saturating_sub(now()))) {
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
            first => first.ok(),
        };
        scheduler.now = now();
        first
            .into_iter()
            .chain(calls.try_iter().take(4096))
            .for_each(|call| call(&mut scheduler));
    }
}

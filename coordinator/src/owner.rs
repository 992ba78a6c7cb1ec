//! The way to the thread that owns the shell. Choosing a probe or writing the journal never holds up the event loop.

use std::sync::{Arc, Weak, mpsc};

use crate::shell::core::Shell;

pub type Call = Box<dyn FnOnce(&mut Shell) + Send>;

/// The thread ends with the last of these.
#[derive(Clone)]
pub struct Owner(Arc<mpsc::Sender<Call>>);

/// One that does not keep the thread alive.
pub struct WeakOwner(Weak<mpsc::Sender<Call>>);

impl Owner {
    /// Also returns the calls that the thread is to carry out.
    pub fn new() -> (Self, mpsc::Receiver<Call>) {
        let (sender, calls) = mpsc::channel();
        (Self(Arc::new(sender)), calls)
    }

    pub fn downgrade(&self) -> WeakOwner {
        WeakOwner(Arc::downgrade(&self.0))
    }

    pub fn tell(&self, call: impl FnOnce(&mut Shell) + Send + 'static) {
        self.0.send(Box::new(call)).expect("the shell outlives its owners");
    }

    /// The call is carried out even if its caller goes away.
    pub async fn ask<T: Send + 'static>(&self, call: impl FnOnce(&mut Shell) -> T + Send + 'static) -> T {
        let (reply, answer) = tokio::sync::oneshot::channel();
        self.tell(move |shell| drop(reply.send(call(shell))));
        match answer.await {
            Ok(answer) => answer,
            // The thread has panicked, and the process is ending.
            Err(_) => std::future::pending().await,
        }
    }
}

impl WeakOwner {
    pub fn upgrade(&self) -> Option<Owner> {
        self.0.upgrade().map(Owner)
    }
}

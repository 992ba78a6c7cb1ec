//! Reads a person's answers from the terminal.

use std::io::{IsTerminal, stderr, stdin};

use nix::sys::termios::{FlushArg, tcflush};
use nix::unistd::{getpgrp, tcgetpgrp};
use tokio::sync::mpsc;

/// Whether a person can be asked. A job in the background would be stopped if it read the terminal.
pub fn is_attended() -> bool {
    stdin().is_terminal() && stderr().is_terminal() && tcgetpgrp(stdin()) == Ok(getpgrp())
}

pub struct Keyboard(mpsc::Receiver<String>);

impl Keyboard {
    pub fn open() -> Self {
        // Keys that were pressed before the question are no answer to it.
        let _ = tcflush(stdin(), FlushArg::TCIFLUSH);
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || {
            let mut typed = stdin().lines().map_while(Result::ok);
            typed.try_for_each(|line| sender.blocking_send(line))
        });
        Self(lines)
    }

    /// The end of input counts as `quit`.
    pub async fn line(&mut self) -> String {
        self.0.recv().await.unwrap_or("quit".to_owned())
    }
}

/// The first choice whose word starts with what was typed.
pub fn choose<T: Copy>(typed: &str, choices: &[(&str, T)]) -> Option<T> {
    let typed = typed.trim().to_lowercase();
    if typed.is_empty() {
        return None;
    }
    let (_, choice) = choices.iter().find(|(word, _)| word.starts_with(&typed))?;
    Some(*choice)
}

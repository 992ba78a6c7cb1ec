//! Advice: guesses at where the culprit is. They steer the search and prove nothing.
//!
//! The engine decides which advice to ask for. This crate does the work, which reads git or calls a model.
//!
//! | To | Call |
//! |---|---|
//! | Read the end of a failed test's log | [`output`] |
//! | Rank commits by the symptom, a stack trace or `--suspect` | [`hint`] |
//! | Write the prompt for a question | [`pose`], which gives a [`Prompt`] |
//! | Ask a model | [`Provider::answer`], and [`Provider::silence`] to tell whether it is down |
//! | Use a stored reply | [`Prompt::cache_key`] and [`Form::read`] |
//! | Work out the right marks from a known culprit | [`truth::Truth`] |
//! | Turn a finished bisect into a dataset, or into [`Lesson`]s | [`examples::Finished`] |
//! | Have a model label commits, and a person review them | [`labels`] |
//! | Post to any other URL | [`http`] |
//!
//! A function that takes a `Mirror` or a path blocks, so async code must call it on another thread.

pub mod examples;
mod excerpt;
mod form;
mod hints;
pub mod http;
pub mod labels;
mod lessons;
mod output;
mod prompt;
mod provider;
pub mod truth;
mod words;

pub use form::Form;
pub use hints::hint;
pub use lessons::Lesson;
pub use output::output;
pub use prompt::{DEFAULT_PROMPT_TOKENS, Prompt, Shot, pose};
pub use provider::Provider;

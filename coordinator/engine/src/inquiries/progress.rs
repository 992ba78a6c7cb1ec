//! How far an inquiry has come.

use super::lookups::Lookup;
use crate::request::Request;

#[derive(Debug, PartialEq)]
pub enum Progress<T> {
    /// These runs come first.
    Needs(Vec<Request>),
    /// This must first be read from the repository.
    LooksUp(Lookup),
    Done(T),
}

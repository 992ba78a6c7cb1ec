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

impl<T> Progress<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Progress<U> {
        match self {
            Self::Needs(requests) => Progress::Needs(requests),
            Self::LooksUp(lookup) => Progress::LooksUp(lookup),
            Self::Done(result) => Progress::Done(convert(result)),
        }
    }
}

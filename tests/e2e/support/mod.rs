//! What the tests share: scratch folders, generated histories, processes and servers.

pub mod browser;
pub mod cluster;
pub mod docker;
pub mod fleet;
pub mod history;
pub mod http;
pub mod job;
pub mod json;
pub mod lab;
pub mod model;
pub mod rendering;
pub mod shell;
pub mod sshd;
pub mod suite;
pub mod transcript;

//! The dashboard and the HTML report. Both are clients of the coordinator's gRPC services, like the terminal.
//!
//! Pages are made on the server, by templates that escape all text.

mod backend;
mod charts;
mod clicks;
mod guard;
mod local;
mod pages;
mod pictures;
mod reply;
mod routes;
mod sections;
mod viewer;
mod widgets;

pub use backend::Backend;
pub use local::LocalRuns;
pub use pages::report::report;
pub use routes::router;

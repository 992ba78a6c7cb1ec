//! State outside the checkout, through which a step may run another commit's code.

mod home;
mod reads;

pub use home::{Home, Listing};
pub use reads::Reads;

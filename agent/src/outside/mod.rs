//! State outside the checkout, through which a step may run another commit's code.

mod additions;
mod reads;
mod view;

pub use additions::{Home, Listing};
pub use reads::Reads;
pub use view::View;

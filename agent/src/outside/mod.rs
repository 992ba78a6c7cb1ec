//! State outside the checkout, through which a step may run another commit's code.

mod additions;
mod home;
mod reads;
mod view;
mod writes;

pub use additions::Additions;
pub use home::Home;
pub use reads::Reads;
pub use view::View;
pub use writes::Writes;

//! The files that travel with a bisect: those that `--carry` names, and small untracked ones that commands name.

mod gather;
mod pack;
mod script;
pub mod uncarried;

pub use pack::fill_in;
pub use script::small_text;

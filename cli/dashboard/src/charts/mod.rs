//! The SVG charts. Horizontal places are percentages, so that a chart fits any width.

pub mod grid;
mod marks;
pub mod numbers;
pub mod range;
pub mod timeline;

//! A history whose test draws a picture.

use super::history::{BUG, History, Plan};
use super::lab::Lab;

/// Draws a square on a noisy ground. The bug darkens a corner of it, and an unrelated break adds a stripe.
pub const RENDER: &str = r#"#!/bin/sh
awk -v bug="$(grep -c broken state)" -v stripe="$(ls | grep -c stripe)" -v seed=$$ 'BEGIN {
    srand(seed); print "P2 120 80 255"
    for (y = 0; y < 80; y++) for (x = 0; x < 120; x++) {
        level = x >= 30 && x < 90 && y >= 20 && y < 60 ? 200 : 90
        if (bug && x >= 74 && x < 90 && y >= 44 && y < 60) level = 140
        if (stripe && y >= 6 && y < 12) level = 10
        print level + int(rand() * 9)
    }
}' >frame.pgm
"#;
pub const BY_PICTURE: &str = "--compare-image frame.pgm -- ./render.sh";

/// The bug comes at 41, and commits 20 to 45 have the stripe.
pub fn rendering() -> (Lab, History) {
    let (lab, history) = Lab::of(Plan::new().line(64, &[(20, ("stripe", "x")), (41, BUG), (46, ("stripe", ""))]));
    lab.write("repo/render.sh", RENDER);
    (lab, history)
}

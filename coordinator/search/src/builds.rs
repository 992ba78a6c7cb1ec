//! What builds cost, and how a stale one can be ruled out.

/// The default suits a test that needs no build.
#[derive(Clone, Copy, Debug, Default)]
pub struct Builds {
    /// Make the repeats of a proof in blocks, since each change of commit costs a build.
    pub repeat_in_blocks: bool,
    /// Steps run one after another, so the latest run's commit is the one that is built.
    pub one_slot: bool,
    /// Leave the passing end untested while other passes vouch for it.
    pub put_off_passing_end: bool,
    pub stale_check: StaleCheck,
    /// A clean build costs less than the two flips that would save it.
    pub clean_is_cheap: bool,
}

/// A *flip* builds one side of the boundary over a tested build of the other side, and sees the result change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StaleCheck {
    /// The culprit and each parent are built from clean.
    #[default]
    Clean,
    /// The culprit is built from clean, and the boundary is then flipped both ways. That saves a clean build.
    CleanThenFlip,
    /// The tree cannot be cleaned, so flips must do.
    Flip,
}

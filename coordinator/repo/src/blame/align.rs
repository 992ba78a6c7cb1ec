//! Which items two sequences share.

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;

use git2::{DiffOptions, Error, Patch};

/// A stretch of the old sequence, and what stands in its place in the new. Either may be empty.
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// In order. The items go to git's diff as lines, because that bounds its effort on long and unlike inputs, and does
/// so without a clock.
pub fn edits(old: &[u64], new: &[u64]) -> Result<Vec<Edit>, Error> {
    let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[head..], &new[head..]);
    let tail = old
        .iter()
        .rev()
        .zip(new.iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let mut numbers = HashMap::new();
    let [old, new] = [old, new].map(|items| {
        let mut lines = Vec::new();
        for item in &items[..items.len() - tail] {
            let next = numbers.len();
            // Writing to memory cannot fail.
            let _ = writeln!(lines, "{:x}", numbers.entry(*item).or_insert(next));
        }
        lines
    });
    let mut options = DiffOptions::new();
    options.context_lines(0).interhunk_lines(0).force_text(true);
    let patch = Patch::from_buffers(&old, None, &new, None, Some(&mut options))?;
    // An empty side of a hunk has the number of the line before it.
    let range = |start: u32, count: u32| {
        let start = head + start as usize - usize::from(count > 0);
        start..start + count as usize
    };
    (0..patch.num_hunks())
        .map(|index| {
            let (hunk, _) = patch.hunk(index)?;
            Ok(Edit {
                old: range(hunk.old_start(), hunk.old_lines()),
                new: range(hunk.new_start(), hunk.new_lines()),
            })
        })
        .collect()
}

/// Where an item of the new sequence was in the old, unless an edit brought it.
pub fn origin(edits: &[Edit], item: usize) -> Option<usize> {
    match edits[..edits.partition_point(|edit| edit.new.start <= item)].last() {
        None => Some(item),
        Some(edit) => item.checked_sub(edit.new.end).map(|past| edit.old.end + past),
    }
}

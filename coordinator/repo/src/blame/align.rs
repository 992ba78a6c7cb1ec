//! Compares two sequences, and tells where an item of the new one was in the old.

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;

use git2::{DiffOptions, Error, Patch};

/// A stretch of the old sequence, and what replaces it in the new. Either may be empty.
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// The edits, in order.
///
/// The items go to git's diff as lines. It limits its effort on long and unlike inputs, and does so without a clock.
pub fn edits(old: &[u64], new: &[u64]) -> Result<Vec<Edit>, Error> {
    let head = shared_head(old, new);
    let tail = shared_tail(&old[head..], &new[head..]);
    let mut numbers = HashMap::new();
    let old_lines = as_lines(&old[head..old.len() - tail], &mut numbers);
    let new_lines = as_lines(&new[head..new.len() - tail], &mut numbers);

    let mut options = DiffOptions::new();
    options.context_lines(0).interhunk_lines(0).force_text(true);
    let patch = Patch::from_buffers(&old_lines, None, &new_lines, None, Some(&mut options))?;

    let items = |first_line: u32, count: u32| {
        // Lines count from 1, and an empty side of a hunk has the number of the line before it.
        let start = head + first_line as usize - usize::from(count > 0);
        start..start + count as usize
    };
    let mut edits = Vec::new();
    for index in 0..patch.num_hunks() {
        let (hunk, _) = patch.hunk(index)?;
        edits.push(Edit {
            old: items(hunk.old_start(), hunk.old_lines()),
            new: items(hunk.new_start(), hunk.new_lines()),
        });
    }
    Ok(edits)
}

/// Where an item of the new sequence was in the old. None if an edit brought it in.
pub fn origin(edits: &[Edit], item: usize) -> Option<usize> {
    let started = edits.partition_point(|edit| edit.new.start <= item);
    let Some(last) = edits[..started].last() else {
        return Some(item);
    };
    let distance = item.checked_sub(last.new.end)?;
    Some(last.old.end + distance)
}

/// How many items at the start are equal.
pub fn shared_head<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// How many items at the end are equal.
pub fn shared_tail<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    let pairs = a.iter().rev().zip(b.iter().rev());
    pairs.take_while(|(a, b)| a == b).count()
}

/// A short line for each item. Equal items get equal lines.
fn as_lines(items: &[u64], numbers: &mut HashMap<u64, usize>) -> Vec<u8> {
    let mut lines = Vec::new();
    for &item in items {
        let next = numbers.len();
        let number = numbers.entry(item).or_insert(next);
        writeln!(lines, "{number:x}").expect("writing to memory cannot fail");
    }
    lines
}

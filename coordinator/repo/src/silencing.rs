//! The patch that turns a compiler's warning off in one file.

use polysect_engine::{CommitId, Warning};
use polysect_store::git::fields;
use polysect_store::mirror::Mirror;

/// The file's path from the root, and the patch. None unless the compiler's name for the file fits just one.
pub fn patch(mirror: &Mirror, commit: &CommitId, warning: &Warning) -> Option<(String, Vec<u8>)> {
    let listing = mirror.git(["ls-tree", "-r", "-z", "--name-only", commit.as_str()]);
    let listing = listing.unattended().bytes().ok()?;
    let files: Vec<&str> = fields(&listing).filter_map(|name| str::from_utf8(name).ok()).collect();
    let file = find(&files, &warning.file).filter(|file| !file.contains(['"', '\\', '\t', '\n']))?;

    let content = mirror
        .git(["cat-file", "blob", &format!("{commit}:{file}")])
        .unattended()
        .bytes()
        .ok()?;
    // Nothing may come before a byte-order mark.
    if content.starts_with("\u{feff}".as_bytes()) {
        return None;
    }

    // It has no context, so it fits every version of the file. `#line` keeps the line numbers as they were.
    let header = format!("diff --git a/{file} b/{file}\n--- a/{file}\n+++ b/{file}\n@@ -0,0 +1,2 @@");
    let patch = format!(
        "{header}\n+#pragma GCC diagnostic ignored \"{}\"\n+#line 1\n",
        warning.flag
    );
    Some((file.to_owned(), patch.into_bytes()))
}

/// The compiler names the file from its own folder, which we do not know.
fn find<'a>(files: &[&'a str], named: &str) -> Option<&'a str> {
    let end = named.rsplit("./").next()?;
    if let Some(exact) = files.iter().find(|file| **file == end) {
        return Some(exact);
    }
    let end = format!("/{end}");
    let mut alike = files.iter().filter(|file| file.ends_with(&end));
    alike.next().copied().filter(|_| alike.next().is_none())
}

#[test]
fn a_file_is_found_from_any_folder_unless_two_fit() {
    let files = ["a.c", "src/a.c", "src/b.c", "src/c.c", "test/c.c"];
    let found = ["../a.c", "./src/a.c", "b.c", "c.c", "/usr/include/a.c"].map(|named| find(&files, named));
    assert_eq!(found, [Some("a.c"), Some("src/a.c"), Some("src/b.c"), None, None]);
}

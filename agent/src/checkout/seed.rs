//! Filling an empty checkout with a copy of the user's, so that its first build is incremental.

use std::fs;
use std::path::Path;

use polysect_store::files;
use walkdir::WalkDir;

use super::git_dir::GitDir;
use super::locked::Checkout;
use super::submodule::Link;
use crate::in_place::UserRepository;
use crate::in_place::mount::Mount;
use crate::stop::Stop;

/// `git_dir` is what the root's `.git` should hold, apart from its head.
pub fn copy(checkout: &mut Checkout, mount: &Mount, git_dir: &GitDir) -> Result<(), Stop> {
    mount.make_view()?;
    let walk = WalkDir::new(&mount.root).min_depth(1).into_iter();
    for entry in walk.filter_entry(|entry| entry.depth() > 1 || entry.file_name() != ".git") {
        let entry = entry.map_err(std::io::Error::from)?;
        let copy = checkout
            .root
            .join(entry.path().strip_prefix(&mount.root).expect("below the root"));
        if entry.file_type().is_dir() {
            fs::create_dir(copy)?;
        } else if entry.file_type().is_file() || entry.path_is_symlink() {
            files::copy(entry.path(), &copy)?;
        }
    }

    let user = UserRepository::open(&mount.root)?;
    // The edits come back as a patch. Until then they count as an earlier step's, so that they keep their dates.
    for edited in user.edited_files()? {
        let written = checkout.relative_to_tree(&checkout.root.join(edited));
        checkout.contents.written.push(written);
    }
    adopt(checkout, &user, &checkout.root.clone(), git_dir)
}

/// Gives the copy an index that knows its files, so that git rewrites only those that differ.
fn adopt(checkout: &mut Checkout, user: &UserRepository, folder: &Path, git_dir: &GitDir) -> Result<(), Stop> {
    let is_submodule = folder != checkout.root;
    let link = Link {
        path: folder.strip_prefix(&checkout.root).expect("below the root").to_owned(),
        ..Link::default()
    };
    files::remove(&folder.join(".git"))?;
    checkout.repository(folder).adopt(&GitDir {
        head: &user.head()?,
        submodule: is_submodule.then_some(&link),
        ..*git_dir
    })?;
    if is_submodule {
        let name = checkout.relative_to_tree(folder);
        checkout.contents.submodules.push(name);
    }
    for path in user.submodules()? {
        adopt(
            checkout,
            &UserRepository::open(&user.root.join(&path))?,
            &folder.join(path),
            git_dir,
        )?;
    }
    Ok(())
}

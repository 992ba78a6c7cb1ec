//! A view of the home folder: links to all that is there, without the caches that steps have added to.
//! A clean step runs with one, and the user's files stay where they are.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use polysect_store::files;
use walkdir::WalkDir;

use super::additions::Additions;
use super::home::{is_document, is_lock};

/// Locks lie near the top of a tool's folder.
const DEEPEST_LOCK: usize = 2;

pub struct View<'a> {
    /// Each variable, with the real folder that it names.
    roots: &'a [(&'static str, PathBuf)],
    folder: &'a Path,
    hidden: BTreeSet<PathBuf>,
}

impl<'a> View<'a> {
    pub fn new(additions: &'a Additions, folder: &'a Path) -> Self {
        Self {
            roots: &additions.home.roots,
            folder,
            hidden: additions.suspects(),
        }
    }

    pub fn first_hidden(&self) -> Option<&PathBuf> {
        self.hidden.first()
    }

    /// Empties it. If there is nothing to hide, its folder is gone afterwards.
    pub fn renew(&self) -> io::Result<()> {
        files::clear_away(self.folder)?;
        if !self.hidden.is_empty() {
            fs::create_dir_all(self.folder)?;
        }
        Ok(())
    }

    /// Adds the links that it lacks, and returns the variables that lead a command there.
    pub fn enter(&self) -> io::Result<Vec<(&'static str, String)>> {
        let mut variables = Vec::new();
        for (name, root) in self.roots {
            let own = self.folder.join(name);
            self.link_all(root, &own)?;
            variables.push((*name, own.to_string_lossy().into_owned()));
        }
        Ok(variables)
    }

    /// A folder that holds something hidden becomes a real folder, so that its next additions stay in the view.
    fn link_all(&self, real: &Path, own: &Path) -> io::Result<()> {
        fs::create_dir_all(own)?;
        for path in files::list(real) {
            let link = own.join(path.file_name().unwrap_or_default());
            match self.hidden.range(path.clone()..).next() {
                Some(first) if *first == path => link_locks(&path, &link)?,
                Some(first) if first.starts_with(&path) && !link.is_symlink() => self.link_all(&path, &link)?,
                _ if link.symlink_metadata().is_ok() => {}
                _ => symlink(&path, &link)?,
            }
        }
        Ok(())
    }

    /// Moves to the real home folder what a command has written for the user: documents, and files that it has
    /// replaced, such as a renewed token.
    pub fn leave(&self) -> io::Result<()> {
        for (name, root) in self.roots {
            let own = self.folder.join(name);
            let real = |path: &Path| root.join(path.strip_prefix(&own).expect("below the view"));
            let walk = WalkDir::new(&own).min_depth(1).into_iter();
            let written = walk.filter_entry(|entry| !self.hidden.contains(&real(entry.path())));
            for file in written.flatten().filter(|entry| entry.file_type().is_file()) {
                let to = real(file.path());
                let top = to.ancestors().find(|folder| folder.parent() == Some(root));
                if to.is_file() || (*name == "HOME" && top.is_some_and(is_document)) {
                    fs::create_dir_all(to.parent().expect("a file lies in a folder"))?;
                    fs::rename(file.path(), &to).or_else(|_| files::copy(file.path(), &to))?;
                    files::remove(file.path())?;
                    symlink(&to, file.path())?;
                }
            }
        }
        Ok(())
    }
}

fn link_locks(hidden: &Path, own: &Path) -> io::Result<()> {
    let entries = WalkDir::new(hidden).min_depth(1).max_depth(DEEPEST_LOCK).into_iter();
    for lock in entries
        .flatten()
        .filter(|entry| !entry.file_type().is_dir() && is_lock(entry.path()))
    {
        let link = own.join(lock.path().strip_prefix(hidden).expect("below the folder"));
        if link.symlink_metadata().is_err() {
            fs::create_dir_all(link.parent().expect("a file lies in a folder"))?;
            symlink(lock.path(), link)?;
        }
    }
    Ok(())
}

#[test]
fn a_view_keeps_its_caches_to_itself_and_gives_back_the_users_files() {
    let folder = tempfile::tempdir().unwrap();
    let (real, own) = (folder.path().join("home"), folder.path().join("view"));
    let write = |root: &Path, names: &str, text: &str| {
        for file in names.split(' ').map(|name| root.join(name)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            files::replace(&file, text.as_bytes()).unwrap();
        }
    };
    let read = |root: &Path, names: &str| -> Vec<String> {
        let text = |name| fs::read_to_string(root.join(name)).unwrap_or_default();
        names.split(' ').map(text).collect()
    };
    write(
        &real,
        ".token .tool/settings .tool/cache/shader .tool/cache/lock",
        "old",
    );
    let view = View {
        roots: &[("HOME", real.clone())],
        folder: &own,
        hidden: [real.join(".tool/cache")].into(),
    };
    view.renew().unwrap();
    let seen = PathBuf::from(&view.enter().unwrap()[0].1);
    assert_eq!(
        read(&seen, ".tool/settings .tool/cache/lock .tool/cache/shader"),
        ["old", "old", ""]
    );

    let written = ".token results/1.log .tool/cache/shader .tool/new";
    write(&seen, written, "new");
    view.leave().unwrap();
    assert_eq!(read(&seen, written), ["new"; 4]);
    view.renew().unwrap();
    assert_eq!(read(&real, written), ["new", "new", "old", ""]);
}

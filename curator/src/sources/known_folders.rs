//! Remembers the folders from which this user has curated sources, so that `clip` finds them again.
//!
//! A corpus names a source only relative to such a folder, because an absolute path would give away
//! user names to everyone who gets the corpus. The folders are therefore kept in the user's cache,
//! each in a file of its own, so that concurrent curations need no lock.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use crate::ids::short_hash;

/// Beyond this number, the folders that no longer exist are dropped. Until then they are kept, as
/// their disk may only be unplugged.
const MAX_FOLDERS: usize = 500;

/// Takes each source's absolute path with its name in the corpus. A cache that cannot be written
/// costs nothing but an argument to `clip`, so errors pass.
pub fn remember<'a>(sources: impl Iterator<Item = (&'a str, &'a str)>) {
    let Some(store) = store() else { return };
    let folder_of = |(path, name): (&'a str, &'a str)| {
        let folder = Path::new(path).ancestors().nth(Path::new(name).components().count())?;
        folder.to_str().filter(|_| folder.is_absolute())
    };
    for folder in sources.filter_map(folder_of).collect::<BTreeSet<_>>() {
        let file = store.join(short_hash(folder));
        if fs::read_to_string(&file).is_ok_and(|known| known == folder) {
            continue;
        }
        if files().count() >= MAX_FOLDERS {
            let is_gone = |file: &PathBuf| read_one(file).is_some_and(|known| !known.exists());
            files().filter(is_gone).for_each(|file| drop(fs::remove_file(file)));
        }
        let _ = fs::create_dir_all(&store).and_then(|()| fs::write(file, folder));
    }
}

pub fn read() -> Vec<PathBuf> {
    let mut folders: Vec<_> = files().filter_map(|file| read_one(&file)).collect();
    folders.sort();
    folders
}

fn read_one(file: &Path) -> Option<PathBuf> {
    fs::read_to_string(file).ok().map(PathBuf::from).filter(|folder| folder.is_absolute())
}

fn files() -> impl Iterator<Item = PathBuf> {
    let listing = store().and_then(|store| fs::read_dir(store).ok());
    listing.into_iter().flatten().flatten().map(|file| file.path())
}

fn store() -> Option<PathBuf> {
    Some(playtrace_util::cache_folder()?.join("source-folders"))
}

//! How a run names corpora and other folders: by their paths from the run's own folder.
//!
//! An absolute path would give away user names and the machine's layout to whoever gets the run.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use crate::folder::{self, is_remote};

/// Begins a path in the home folder, if the way there from the run would spell the user's name.
const HOME: &str = "~/";

/// The absolute path, with no link and no `..` in the part of it that exists. An address in a
/// bucket stays as it is.
pub fn resolved(path: &Path) -> io::Result<PathBuf> {
    let path = folder::absolute(path)?;
    if is_remote(&path) {
        return Ok(path);
    }
    let real = |existing: &Path| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.join(rest).components().collect())
    };
    Ok(path.ancestors().find_map(real).unwrap_or_else(|| path.clone()))
}

/// What a run stores for `name`: a path that begins with a dot or a tilde if `name` is an absolute path, and
/// otherwise `name` itself, such as an address in a bucket or a model on the hub.
pub fn stored(name: &str, run: &Path) -> io::Result<String> {
    if !Path::new(name).is_absolute() {
        return Ok(name.into());
    }
    let target = resolved(name.as_ref())?;
    let run = resolved(run)?;
    let home = std::env::home_dir().map(|home| resolved(&home)).transpose()?;
    if let Some(home) = home.filter(|home| !run.starts_with(home))
        && let Ok(within) = target.strip_prefix(home)
    {
        return Ok(format!("{HOME}{}", within.display()));
    }
    let shared = target.components().zip(run.components()).take_while(|(a, b)| a == b).count();
    let text = |part: Component| part.as_os_str().to_string_lossy().into_owned();
    let mut parts: Vec<String> = run.components().skip(shared).map(|_| "..".into()).collect();
    if parts.is_empty() || shared == 0 {
        parts = vec![".".into()];
    }
    // No path leads to another drive, so only the folder's name is kept.
    let skipped = if shared == 0 { target.components().count() - 1 } else { shared };
    parts.extend(target.components().skip(skipped).map(text));
    Ok(parts.join("/"))
}

/// Undoes [`stored`]. It also takes the absolute paths of runs before version 3.
pub fn loaded(name: &str, run: &Path) -> io::Result<String> {
    if let Some((within, home)) = name.strip_prefix(HOME).zip(std::env::home_dir()) {
        return Ok(resolved(&home.join(within))?.display().to_string());
    }
    if !name.starts_with('.') && !Path::new(name).is_absolute() {
        return Ok(name.into());
    }
    Ok(resolved(&resolved(run)?.join(name))?.display().to_string())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn paths_are_stored_from_the_run_and_other_names_as_they_are() {
        let home = tempfile::tempdir().unwrap();
        let corpus = home.path().join("data/corpus");
        let run = home.path().join("runs/new");
        std::fs::create_dir_all(&corpus).unwrap();
        let corpus = corpus.canonicalize().unwrap().display().to_string();
        for (name, expected) in
            [(&*corpus, "../../data/corpus"), ("s3://play/c", "s3://play/c"), ("timm/x", "timm/x")]
        {
            assert_eq!(stored(name, &run).unwrap(), expected);
            std::fs::create_dir_all(&run).unwrap();
            assert_eq!(loaded(expected, &run).unwrap(), name);
        }
    }

    #[test]
    fn a_run_outside_the_home_folder_does_not_spell_it_out() {
        let corpus = resolved(&std::env::home_dir().unwrap().join("my corpus")).unwrap();
        let corpus = corpus.to_str().unwrap();
        let run = Path::new("/no such disk/run");
        assert_eq!(stored(corpus, run).unwrap(), "~/my corpus");
        assert_eq!(loaded("~/my corpus", run).unwrap(), corpus);
    }
}

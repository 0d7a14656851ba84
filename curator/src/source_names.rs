//! What a corpus calls its sources. An absolute path would give away user names and the machine's
//! layout to everyone who gets the corpus.

use std::path::{Path, PathBuf};

use playtrace_schemas::folder::is_remote;

use crate::{commands::forget::location_digest, survey::Surveyed};

/// The folders that the command line named, as searching resolves them.
#[derive(Default)]
pub struct SourceNames(Vec<PathBuf>);

impl SourceNames {
    pub fn below(inputs: &[PathBuf]) -> Self {
        let mut folders: Vec<PathBuf> =
            inputs.iter().filter_map(|input| input.canonicalize().ok()).collect();
        folders.sort();
        Self(folders)
    }

    /// Gives an input its name, and the hash of where it lies.
    pub fn label(&self, input: &mut Surveyed) {
        input.name = self.name(&input.source);
        if input.origin.location.is_empty() {
            input.origin.location = location_digest(&input.source);
        }
    }

    /// The path below the outermost folder that was named, or else the source's own name. An
    /// address in a bucket stays whole, and so does a name that the corpus already has.
    fn name(&self, source: &str) -> String {
        let path = Path::new(source);
        if is_remote(path) || path.is_relative() {
            return source.into();
        }
        let is_named =
            |folder: &&Path| self.0.binary_search_by(|it| it.as_path().cmp(folder)).is_ok();
        let outermost = path.ancestors().skip(1).filter(is_named).last();
        match outermost.and_then(|folder| path.strip_prefix(folder).ok()) {
            Some(below) => below.to_string_lossy().replace('\\', "/"),
            None => last_component(source).into(),
        }
    }
}

/// It may have been written on any system.
pub fn last_component(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

//! Reads a corpus or one of its subsets, on a disk or in a bucket, beside any writer.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Result, bail};
use playtrace_schemas::{
    corpus::{Corrections, Manifest, Selection, Selector},
    document::Document,
    folder::{FolderKind, is_remote, split_subset},
};

use crate::Location;

const MAX_READ_ATTEMPTS: usize = 20;

/// What `CORPUS` or `CORPUS@NAME` names. Every command that only reads a corpus opens it as this.
#[derive(Clone)]
pub struct Corpus {
    /// Where the files are. A subset's files are those of its corpus.
    pub location: Location,
    pub subset: Option<String>,
}

/// The selected steps of one version of a corpus.
pub struct Selected {
    /// A reader must take only the rows that each entry has [selected](playtrace_schemas::corpus::Entry::selected).
    pub manifest: Manifest,
    /// The saved corrections, applied or not. A subset has only the erasures that it still lacks.
    pub corrections: Corrections,
}

impl Corpus {
    pub fn open(path: &Path) -> Result<Self> {
        // A bucket may refuse to answer for a place that does not exist, as `CORPUS@NAME` does not.
        let has_manifest = || Location::open(path).and_then(|whole| whole.read(Manifest::FILE));
        let is_subset = || match is_remote(path) {
            true => Ok(!has_manifest().is_ok_and(|manifest| manifest.is_some())),
            false => FolderKind::detect(path).map(|kind| kind == FolderKind::Subset),
        };
        Ok(match split_subset(path) {
            Some((corpus, name)) if is_subset()? => {
                Self { location: Location::open(corpus)?, subset: Some(name.into()) }
            }
            _ => Self { location: Location::open(path)?, subset: None },
        })
    }

    /// Returns the path or the address that users know it by, with any `@NAME`.
    pub fn name(&self) -> PathBuf {
        let corpus = self.location.name();
        let Some(subset) = &self.subset else { return corpus };
        format!("{}@{subset}", corpus.to_string_lossy().trim_end_matches('/')).into()
    }

    /// Returns the steps that `selection` chooses. A writer may delete their files at any time, so
    /// prefer [`Self::read`] for reading those.
    pub fn select(&self, selection: &Selection) -> Result<Selected> {
        self.read(selection, Ok)
    }

    /// Lets `read` see the steps that `selection` chooses, in one whole version of the corpus.
    ///
    /// A writer deletes the files that it replaces at once, because they may hold erased play. If
    /// `read` fails and a writer has meanwhile retired a file of the manifest that it was given, it
    /// is called again with the new manifest. So it must undo or reuse what an earlier call did.
    pub fn read<T>(
        &self,
        selection: &Selection,
        mut read: impl FnMut(Selected) -> Result<T>,
    ) -> Result<T> {
        Self::read_all(slice::from_ref(self), selection, |mut all| read(all.remove(0)))
    }

    /// Does as [`Self::read`] for several corpora. A name in `selection` must be in at least one.
    pub fn read_all<T>(
        corpora: &[Self],
        selection: &Selection,
        mut read: impl FnMut(Vec<Selected>) -> Result<T>,
    ) -> Result<T> {
        let read_manifests =
            || corpora.iter().map(|own| own.location.manifest()).collect::<Result<Vec<_>>>();
        let files_of = |manifests: &[Manifest]| -> HashSet<String> {
            manifests.iter().flat_map(Manifest::files).map(|file| file.path.clone()).collect()
        };
        let mut manifests = read_manifests()?;
        for _ in 0..MAX_READ_ATTEMPTS {
            let files = files_of(&manifests);
            let cause = match select(corpora, manifests, selection).and_then(&mut read) {
                Ok(result) => return Ok(result),
                Err(cause) => cause,
            };
            manifests = read_manifests()?;
            if files.is_subset(&files_of(&manifests)) {
                return Err(cause);
            }
        }
        bail!("another playtrace keeps changing the corpus; run this again once it has finished")
    }

    /// Turns the manifest of the whole corpus into that of the subset, if this is one.
    fn resolve(&self, whole: Manifest) -> Result<Manifest> {
        let Some(name) = &self.subset else { return Ok(whole) };
        let subset = whole.subset(name, &self.location.name())?;
        whole.of_subset(subset, &self.location.verified(&subset.file)?)
    }
}

fn select(
    corpora: &[Corpus],
    whole: Vec<Manifest>,
    selection: &Selection,
) -> Result<Vec<Selected>> {
    let manifests = corpora.iter().zip(whole).map(|(corpus, whole)| corpus.resolve(whole));
    let manifests: Vec<Manifest> = manifests.collect::<Result<_>>()?;
    let mut selector = Selector::new(selection, &manifests)?;
    let mut all = Vec::new();
    for (Corpus { location, subset }, mut manifest) in corpora.iter().zip(manifests) {
        let mut corrections = location.corrections()?;
        if subset.is_some() {
            corrections.keep_erasures_missing_from(&manifest);
        }
        selector.narrow(&mut manifest, &corrections, |file| location.verified(file))?;
        all.push(Selected { manifest, corrections });
    }
    selector.finish()?;
    Ok(all)
}

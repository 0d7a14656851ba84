//! A corpus's files in a folder to check. Those in a bucket are fetched afresh, a few at a time.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, anyhow};
use playtrace_schemas::corpus::{LiveFile, Manifest};
use playtrace_storage::{Location, Object};

use crate::store::{self, Journal, Stray};

pub struct Copies {
    pub place: Location,
    objects: BTreeMap<String, Object>,
}

impl Copies {
    pub fn open(path: &Path) -> Result<(Self, Manifest)> {
        let (place, mut objects) = (Location::open(path)?, BTreeMap::new());
        let manifest = place.manifest()?;
        if let Location::Remote(bucket, _) = &place {
            objects.extend(bucket.list()?.into_iter().map(|object| (object.name.clone(), object)));
        }
        Ok((Self { place, objects }, manifest))
    }

    /// With the journal, which is read last so that it explains the files of a commit under way.
    pub fn strays(&self, manifest: &Manifest) -> Result<(Vec<Stray>, Journal)> {
        let strays = match &self.place {
            Location::Disk(_) => Stray::among(store::file_names(&self.place)?.iter(), manifest),
            Location::Remote(..) => Stray::among(self.objects.keys(), manifest),
        };
        Ok((strays, Journal::read(&self.place)?))
    }

    /// In a bucket, two writers may store their backups in either order, so it cannot be told.
    pub fn has_outdated_manifest(&self) -> Result<bool> {
        match &self.place {
            Location::Disk(folder) => store::has_outdated_manifest(folder),
            Location::Remote(..) => Ok(false),
        }
    }

    pub fn with<'a, T>(
        &self,
        files: impl IntoIterator<Item = &'a LiveFile>,
        check: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        self.of(files.into_iter().filter_map(|file| self.objects.get(&file.path)).collect(), check)
    }

    fn of<T>(&self, objects: Vec<&Object>, check: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let Location::Remote(bucket, cache) = &self.place else { return check(&self.place.name()) };
        let scratch = cache.scratch(objects.iter().map(|object| object.bytes).sum())?;
        for object in objects {
            bucket.download_into(object, &scratch)?;
        }
        let copies = scratch.to_string_lossy();
        check(&scratch)
            .map_err(|cause| anyhow!(format!("{cause:#}").replace(&*copies, &bucket.url(""))))
    }
}

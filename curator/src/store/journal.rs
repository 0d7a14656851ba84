//! The journal, which says what files a commit is about to add and to retire.
//!
//! After a kill, the next writer deletes those of them that the manifest does not name. It deletes no
//! other file, since a manifest can be damaged or out of date.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use playtrace_schemas::document::Document;
use playtrace_storage::Location;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(super) const FOLDER: &str = ".journal";

/// One file in the journal's folder. Writers to a bucket have no lock, so each writes its own.
#[derive(Serialize, Deserialize)]
struct Record {
    files: BTreeSet<String>,
}

impl Document for Record {
    const FILE: &'static str = "record.json";
    const FORMAT: &'static str = "playtrace-journal";
    const VERSION: u32 = 1;
    const REMEDY: &'static str = "delete it";
}

/// The files that each record lists, by the name of the record within the corpus.
#[derive(Default)]
pub struct Journal(BTreeMap<String, BTreeSet<String>>);

impl Journal {
    pub fn read(corpus: &Location) -> Result<Self> {
        let mut journal = Self::default();
        let names = corpus.within(FOLDER).list()?.into_iter().map(|(name, _)| name);
        for name in names.filter(|name| name.ends_with(".json")) {
            let name = format!("{FOLDER}/{name}");
            if let Some(json) = corpus.read(&name)? {
                let Record { files } = Record::parse(&*json, &corpus.name().join(&name))?;
                journal.0.insert(name, files);
            }
        }
        Ok(journal)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn lists(&self, file: &str) -> bool {
        self.0.values().any(|files| files.contains(file))
    }

    /// Writes a record. This must precede adding any of the files, or dropping it from the manifest.
    pub fn append(&mut self, corpus: &Location, files: BTreeSet<String>) -> Result<()> {
        if !files.is_empty() {
            let name = format!("{FOLDER}/{}.json", Uuid::new_v4().simple());
            let record = Record { files };
            corpus.write(&name, record.to_json()?.into())?;
            self.0.insert(name, record.files);
        }
        Ok(())
    }

    /// Takes out the records whose writers `have_ended`, and returns their names and files.
    pub fn take(&mut self, have_ended: impl Fn(&str) -> bool) -> (Vec<String>, BTreeSet<String>) {
        let (names, files): (_, Vec<_>) = self.0.extract_if(.., |name, _| have_ended(name)).unzip();
        (names, files.into_iter().flatten().collect())
    }
}

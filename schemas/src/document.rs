//! The versioned JSON file that opens each of our folders, and atomic writing.

use std::{io::Read, path::Path};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{corpus::sha256_of, limits::DOCUMENT_BYTES, text};

/// Ends the name of a file until it is whole.
pub(crate) const UNFINISHED: &str = ".partial";

pub trait Document: Serialize + DeserializeOwned {
    const FILE: &'static str;
    const FORMAT: &'static str;
    const VERSION: u32;
    /// The first version that has a checksum, for a file that only playtrace may change.
    const CHECKSUM_SINCE: Option<u32> = None;

    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::FILE);
        Self::parse(text::open_up_to(&path, DOCUMENT_BYTES)?, &path)
    }

    /// `path` is what messages call it.
    fn parse(content: impl Read, path: &Path) -> Result<Self> {
        let text = text::decode(content, path, DOCUMENT_BYTES)?;
        let damaged = || {
            format!(
                "{} is damaged, or is not a {} file; restore it from a copy",
                path.display(),
                Self::FORMAT
            )
        };
        let header: Header = serde_json::from_str(&text).with_context(damaged)?;
        if header.format != Self::FORMAT {
            bail!(damaged());
        }
        if header.version > Self::VERSION {
            bail!(
                "{} has format version {}, and this playtrace reads up to {}; upgrade playtrace",
                path.display(),
                header.version,
                Self::VERSION
            );
        }
        let needs_checksum = Self::CHECKSUM_SINCE.is_some_and(|since| header.version >= since);
        if needs_checksum || header.checksum.is_some() {
            let found = checksum_of(&text).with_context(damaged)?;
            if header.checksum != Some(found) {
                bail!(
                    "{} does not match its checksum, so it is damaged or was edited; restore it \
                     from a copy",
                    path.display()
                );
            }
        }
        serde_json::from_str(&text).with_context(damaged)
    }

    fn to_json(&self) -> Result<String> {
        let header = Header { format: Self::FORMAT.into(), version: Self::VERSION, checksum: None };
        let mut stamped = Stamped { header, body: self };
        if Self::CHECKSUM_SINCE.is_some() {
            stamped.header.checksum = Some(checksum_of(&serde_json::to_string(&stamped)?)?);
        }
        Ok(serde_json::to_string_pretty(&stamped)? + "\n")
    }

    fn write(&self, folder: &Path) -> Result<()> {
        let json = self.to_json()?;
        write_atomically(&folder.join(Self::FILE), |partial| Ok(fs_err::write(partial, json)?))
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<String>,
}

/// The SHA-256 of a document's values apart from its checksum, however the text is laid out.
fn checksum_of(json: &str) -> Result<String> {
    let mut values: serde_json::Value = serde_json::from_str(json)?;
    values.as_object_mut().map(|fields| fields.remove("checksum"));
    values.sort_all_objects();
    Ok(sha256_of(&serde_json::to_vec(&values)?))
}

#[derive(Serialize)]
struct Stamped<'a, T> {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    body: &'a T,
}

/// Has `write` fill a file beside `path`, then renames it: after a crash, `path` is whole.
pub fn write_atomically(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let mut partial = path.as_os_str().to_owned();
    partial.push(UNFINISHED);
    let partial = Path::new(&partial);
    let result = write(partial).and_then(|()| {
        sync(partial)?;
        fs_err::rename(partial, path)?;
        sync_name(path);
        Ok(())
    });
    if result.is_err() {
        // The first error is the one to report; this only frees the space.
        let _ = fs_err::remove_file(partial);
    }
    result
}

/// Waits until a file's bytes are on the disk.
pub fn sync(path: &Path) -> Result<()> {
    Ok(fs_err::OpenOptions::new().append(true).open(path)?.sync_data()?)
}

/// Makes a new file's name survive a power cut. Windows, and some file systems, have no need of
/// this and refuse it.
pub fn sync_name(path: &Path) {
    let _ = std::fs::File::open(path.with_file_name(".")).and_then(|folder| folder.sync_all());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Note {
        text: String,
    }

    impl Document for Note {
        const FILE: &'static str = "note.json";
        const FORMAT: &'static str = "note";
        const VERSION: u32 = 1;
    }

    fn read_bytes(bytes: &[u8]) -> Result<Note> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(Note::FILE), bytes).unwrap();
        Note::read(folder.path())
    }

    #[test]
    fn a_document_saved_by_a_windows_editor_reads_the_same() {
        let json = "\u{feff}{\"format\":\"note\",\r\n\"version\":1,\"text\":\"é\"}\r\n";
        let utf16: Vec<u8> = json.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read_bytes(json.as_bytes()).unwrap().text, "é");
        assert_eq!(read_bytes(&utf16).unwrap().text, "é");
    }

    #[test]
    fn a_newer_version_asks_for_an_upgrade() {
        let error = read_bytes(br#"{"format":"note","version":2}"#).unwrap_err();
        assert!(error.to_string().contains("upgrade playtrace"));
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_no_litter() {
        let folder = tempfile::tempdir().unwrap();
        let note = Note { text: "old".into() };
        note.write(folder.path()).unwrap();
        let result = write_atomically(&folder.path().join(Note::FILE), |partial| {
            std::fs::write(partial, "half")?;
            bail!("disk full")
        });
        assert!(result.is_err());
        assert_eq!(Note::read(folder.path()).unwrap(), note);
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

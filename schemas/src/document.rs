//! The versioned JSON file that describes each recording, corpus and run, and atomic writing.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{checksum::Sha256Writer, json_layout, limits::DOCUMENT_BYTES, text};

/// This suffix marks a file that is still being written.
pub(crate) const UNFINISHED: &str = ".partial";

/// A checksum takes in this many bytes at a time.
const HASHED_BYTES: usize = 1 << 14;

/// A JSON file with a format name and a version, at a fixed name within its folder.
pub trait Document: Serialize + DeserializeOwned {
    const FILE: &'static str;
    const FORMAT: &'static str;
    const VERSION: u32;
    /// The first version that has a checksum, for a file that only playtrace may change.
    const CHECKSUM_SINCE: Option<u32> = None;
    /// A value that is nested more deeply than this is written on one line.
    const INDENTED_LEVELS: usize = usize::MAX;
    /// What a user can do about a damaged file.
    const REMEDY: &'static str = "restore it from a copy";

    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::FILE);
        Self::parse(text::open_up_to(&path, DOCUMENT_BYTES)?, &path)
    }

    /// Reads a document that is written only once it has something to say.
    fn read_or_default(folder: &Path) -> Result<Self>
    where
        Self: Default,
    {
        if folder.join(Self::FILE).exists() { Self::read(folder) } else { Ok(Self::default()) }
    }

    /// Parses `content`. `path` only names it in errors.
    fn parse(content: impl Read, path: &Path) -> Result<Self> {
        Self::parse_with_checksum(content, path).map(|(document, _)| document)
    }

    /// Parses `content`, and also returns its verified checksum, if its version has one.
    fn parse_with_checksum(content: impl Read, path: &Path) -> Result<(Self, Option<String>)> {
        let bytes = text::read_bytes(content, path, DOCUMENT_BYTES)?;
        let text = text::decode(&bytes, path)?;
        let name = path.display();
        let damaged =
            || format!("{name} is damaged, or is not a {} file; {}", Self::FORMAT, Self::REMEDY);
        let header: Header = serde_json::from_str(&text).with_context(damaged)?;
        if header.format != Self::FORMAT {
            bail!(damaged());
        }
        if header.version > Self::VERSION {
            bail!(
                "{name} has format version {}, and this playtrace reads up to {}; upgrade playtrace",
                header.version,
                Self::VERSION
            );
        }
        let is_intact = match &header.checksum {
            Some(stored) => checksum_of(&text, stored) == *stored,
            None => Self::CHECKSUM_SINCE.is_none_or(|since| header.version < since),
        };
        ensure!(
            is_intact,
            "{name} does not match its checksum, so it is damaged or was edited; {}",
            Self::REMEDY
        );
        Ok((serde_json::from_str(&text).with_context(damaged)?, header.checksum))
    }

    fn to_json(&self) -> Result<String> {
        self.to_json_with_checksum().map(|(json, _)| json)
    }

    /// Serialises the document, and also returns its checksum, if this format has one.
    fn to_json_with_checksum(&self) -> Result<(String, Option<String>)> {
        let blank = Self::CHECKSUM_SINCE.map(|_| String::new());
        let header =
            Header { format: Self::FORMAT.into(), version: Self::VERSION, checksum: blank };
        let mut json =
            json_layout::to_string(&Stamped { header, body: self }, Self::INDENTED_LEVELS)? + "\n";
        let checksum = Self::CHECKSUM_SINCE.map(|_| checksum_of(&json, ""));
        if let Some(checksum) = &checksum {
            let blank_at = json.find("\"\"").context("the header has no place for a checksum")?;
            json.insert_str(blank_at + 1, checksum);
        }
        Ok((json, checksum))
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

/// The SHA-256 of a document's text, without its `stored` checksum and the white space between its
/// tokens. Other line endings do not change it, and it costs less than parsing the text again.
fn checksum_of(json: &str, stored: &str) -> String {
    let (before, after) = json.split_once(stored).unwrap_or((json, ""));
    let mut hasher = Sha256Writer::new(io::sink());
    let mut is_in_string = false;
    let mut is_escaped = false;
    let mut tokens = Vec::with_capacity(2 * HASHED_BYTES);
    for block in [before, after].into_iter().flat_map(|part| part.as_bytes().chunks(32)) {
        // Most blocks have no white space and no escape, and counting is quick to vectorise.
        let count = |is: fn(u8) -> bool| block.iter().map(|&byte| u8::from(is(byte))).sum::<u8>();
        if !is_escaped && count(|byte| byte <= b' ' || byte == b'\\') == 0 {
            is_in_string ^= count(|byte| byte == b'"') % 2 == 1;
            tokens.extend_from_slice(block);
        } else {
            tokens.extend(block.iter().filter(|&&byte| {
                is_in_string ^= byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
                is_in_string || !byte.is_ascii_whitespace()
            }));
        }
        if tokens.len() >= HASHED_BYTES {
            hasher.write_all(&tokens).expect("a sink takes everything");
            tokens.clear();
        }
    }
    hasher.write_all(&tokens).expect("a sink takes everything");
    hasher.finish()
}

#[derive(Serialize)]
struct Stamped<'a, T> {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    body: &'a T,
}

/// Lets `write` fill a temporary file, and then renames that to `path`, so that a crash never
/// leaves `path` half written.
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

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Checked {
        text: String,
        count: u32,
    }

    impl Document for Checked {
        const FILE: &'static str = "checked.json";
        const FORMAT: &'static str = "checked";
        const VERSION: u32 = 2;
        const CHECKSUM_SINCE: Option<u32> = Some(2);
    }

    #[test]
    fn a_checksum_notices_any_changed_byte_and_allows_any_layout() {
        let document = Checked { text: "a \" b \\".into(), count: 17 };
        let json = document.to_json().unwrap();
        let parse = |json: &[u8]| Checked::parse(json, Path::new(Checked::FILE));
        assert_eq!(parse(json.replace('\n', "\r\n\t").as_bytes()).unwrap(), document);
        assert!(parse(json.replace("b \\", "b  \\").as_bytes()).is_err());
        for place in 0..json.len() {
            let mut changed = json.clone().into_bytes();
            changed[place] ^= 1;
            assert!(parse(&changed).is_err(), "{}", String::from_utf8_lossy(&changed));
        }
        assert!(parse(br#"{"format":"checked","version":1,"text":"","count":1}"#).is_ok());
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

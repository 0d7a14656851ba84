//! Reading text files. They are UTF-8, unless a byte-order mark says UTF-16.

use std::{
    borrow::Cow,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::limits::DOCUMENT_BYTES;

/// Opens another program's log as UTF-8. Bytes that are not text become U+FFFD, and the log goes on.
pub fn open_log(path: &Path) -> io::Result<impl BufRead + Send + use<>> {
    let file = fs_err::File::open(path)?;
    let text = DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).bom_override(true).build(file);
    Ok(BufReader::with_capacity(1 << 16, text))
}

/// Reads a whole file, and refuses one that has bytes that are not text.
pub fn read(path: &Path) -> io::Result<String> {
    read_up_to(path, DOCUMENT_BYTES)
}

pub(crate) fn read_up_to(path: &Path, limit: u64) -> io::Result<String> {
    Ok(decode(&read_bytes(open_up_to(path, limit)?, path, limit)?, path)?.into_owned())
}

/// Refuses a file that is too long without reading any of it.
pub(crate) fn open_up_to(path: &Path, limit: u64) -> io::Result<fs_err::File> {
    let file = fs_err::File::open(path)?;
    if file.metadata()?.len() > limit {
        return Err(too_long(path, limit));
    }
    Ok(file)
}

/// Reads up to `limit` bytes of `content`. `path` only names it in errors.
pub(crate) fn read_bytes(content: impl Read, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if content.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(too_long(path, limit));
    }
    Ok(bytes)
}

/// Decodes the `bytes` of the file at `path`, without a copy if they are UTF-8.
pub(crate) fn decode<'a>(bytes: &'a [u8], path: &Path) -> io::Result<Cow<'a, str>> {
    let (text, _, has_replacements) = UTF_8.decode(bytes);
    if has_replacements {
        let line = text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1;
        let cause = format!(
            "line {line} of {} is not UTF-8, so the file is damaged or in another encoding; \
             restore it from a copy, or save it as UTF-8",
            path.display()
        );
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok(text)
}

fn too_long(path: &Path, limit: u64) -> io::Error {
    let name = path.display();
    let mebibytes = limit >> 20;
    let cause = format!("{name} is over {mebibytes} MiB; check that this is the right file");
    io::Error::new(io::ErrorKind::FileTooLarge, cause)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::SETTINGS_BYTES;

    #[test]
    fn a_byte_that_is_not_text_refuses_a_document_and_costs_a_log_one_character() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), b"\xef\xbb\xbfZo\xc3\xab\ncaf\xe9\n").unwrap();
        let error = read(file.path()).unwrap_err().to_string();
        assert!(error.starts_with("line 2 of") && error.ends_with("save it as UTF-8"), "{error}");
        let log = io::read_to_string(open_log(file.path()).unwrap()).unwrap();
        assert_eq!(log, "Zoë\ncaf\u{fffd}\n");
    }

    #[test]
    fn an_endless_stream_is_refused() {
        let error = read_bytes(io::repeat(b' '), Path::new("pipe"), SETTINGS_BYTES).unwrap_err();
        assert!(error.to_string().starts_with("pipe is over 1 MiB"));
    }
}

//! Uses a prefix in a bucket as a folder. Names are relative to it, with `/` between their parts.

mod put_file;

use std::{
    error::Error as _,
    io::Write,
    ops::Range,
    path::{Component, Path},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    Attribute, Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload,
    UpdateVersion, aws::AmazonS3, client::HttpError, path::Path as Key,
};
use playtrace_schemas::{
    checksum::Sha256Writer,
    folder::{BUCKET_SCHEME as SCHEME, PARTS_FOLDER},
};

use crate::client::{Access, retry::wait, transport::UNSUPPORTED};

/// One request carries at most this much, which is all that a broken connection can cost.
pub(crate) const PIECE_BYTES: u64 = 8 << 20;
pub(crate) const SHA256: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("sha256"));

#[derive(Clone)]
pub struct Bucket {
    pub(crate) store: Arc<AmazonS3>,
    name: String,
    prefix: String,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub name: String,
    pub bytes: u64,
    pub modified_ms: i64,
    pub version: ETag,
}

/// An object's ETag, which changes when its content does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ETag(Option<String>);

impl ETag {
    pub fn tag(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }

    fn from_etag(tag: Option<String>) -> Self {
        // Some servers quote it in a header, and not in a list.
        Self(tag.map(|tag| format!("\"{}\"", tag.trim_matches('"'))))
    }
}

impl Bucket {
    /// Parses an `s3://` address. No request is made yet.
    pub fn open(url: &Path, access: &Access) -> Result<Self> {
        let open = || {
            let rest = url.to_str().and_then(|url| url.strip_prefix(SCHEME)).unwrap_or_default();
            let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
            let prefix = Key::parse(prefix).ok().filter(|_| !name.is_empty());
            let prefix = prefix.filter(|_| name.chars().all(is_plain));
            let prefix = prefix.context("it is no address; give one such as s3://bucket/folder")?;
            let store = Arc::new(access.connect(name)?);
            anyhow::Ok(Self { store, name: name.into(), prefix: prefix.into() })
        };
        open().with_context(|| format!("{} cannot be used", url.display()))
    }

    pub fn within(&self, folder: &str) -> Self {
        Self { prefix: self.path(folder), ..self.clone() }
    }

    /// Returns the enclosing folder, and this one's name in it.
    pub fn parent(&self) -> Option<(Self, &str)> {
        let (prefix, name) = self.prefix.rsplit_once('/').unwrap_or(("", &self.prefix));
        (!name.is_empty()).then(|| (Self { prefix: prefix.into(), ..self.clone() }, name))
    }

    /// Returns an object's address, or with an empty name the folder's own.
    pub fn url(&self, name: &str) -> String {
        format!("{SCHEME}{}", format!("{}/{}", self.name, self.path(name)).trim_end_matches('/'))
    }

    /// Lists every object under the prefix, however deep, in order of name.
    pub fn list(&self) -> Result<Vec<Object>> {
        let key = self.key("")?;
        let found: Vec<ObjectMeta> =
            self.request("", || self.store.list(Some(&key)).try_collect())?;
        let relative = |meta: ObjectMeta| {
            let name = meta.location.as_ref().get(self.prefix.len()..)?.trim_start_matches('/');
            (!name.is_empty()).then(|| object(name, &meta))
        };
        let mut objects: Vec<Object> = found.into_iter().filter_map(relative).collect();
        objects.sort_by(|a, b| a.name.cmp(&b.name));
        // Consoles make an empty object for each folder.
        let is_folder = |object: &Object| {
            let start = format!("{}/", object.name);
            let next = objects.get(objects.partition_point(|other| other.name < start));
            object.bytes == 0 && next.is_some_and(|next| next.name.starts_with(&start))
        };
        Ok(objects.iter().filter(|object| !is_folder(object)).cloned().collect())
    }

    /// Looks up an object, and the SHA-256 that [`Self::put_file`] stored with it, if any.
    pub fn head(&self, name: &str) -> Result<Option<(Object, Option<String>)>> {
        let key = self.key(name)?;
        let options = GetOptions { head: true, ..Default::default() };
        let found = self.request_optional(name, || self.store.get_opts(&key, options.clone()))?;
        Ok(found.map(|found| {
            (object(name, &found.meta), found.attributes.get(&SHA256).map(|sum| sum.to_string()))
        }))
    }

    pub fn read(&self, name: &str) -> Result<Option<(Vec<u8>, ETag)>> {
        let key = self.key(name)?;
        self.request_optional(name, || async {
            let found = self.store.get(&key).await?;
            let version = ETag::from_etag(found.meta.e_tag.clone());
            Ok((found.bytes().await?.into(), version))
        })
    }

    pub(crate) fn read_range(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let key = self.key(name)?;
        Ok(self.request(name, || self.store.get_range(&key, range.clone()))?.into())
    }

    /// Streams an object and returns its SHA-256. It fails if the object changed since it was listed.
    pub(crate) fn download(&self, object: &Object, into: impl Write) -> Result<String> {
        let key = self.key(&object.name)?;
        let mut writer = Sha256Writer::new(into);
        for piece in pieces(object.bytes) {
            let if_match = object.version.0.clone();
            let options = GetOptions { range: Some(piece.into()), if_match, ..Default::default() };
            let read = || async { self.store.get_opts(&key, options.clone()).await?.bytes().await };
            writer.write_all(&self.request(&object.name, read)?)?;
        }
        Ok(writer.finish())
    }

    /// Downloads an object under its own name in `folder`, and returns its SHA-256.
    pub fn download_into(&self, object: &Object, folder: &Path) -> Result<String> {
        let is_plain = |part| matches!(part, Component::Normal(_));
        ensure!(
            Path::new(&object.name).components().all(is_plain),
            "{} has a name that no file may have; rename it",
            self.url(&object.name)
        );
        let path = folder.join(&object.name);
        fs_err::create_dir_all(path.with_file_name(""))?;
        self.download(object, fs_err::File::create(path)?)
    }

    pub fn write(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let key = self.key(name)?;
        let payload = PutPayload::from(bytes);
        self.request(name, || self.store.put(&key, payload.clone())).map(drop)
    }

    /// Writes only over the `expected` version, or with `None` only where there is no object.
    pub fn compare_and_swap(
        &self,
        name: &str,
        bytes: Vec<u8>,
        expected: Option<&ETag>,
    ) -> Result<ETag> {
        let update = |old: &ETag| UpdateVersion { e_tag: old.0.clone(), version: None };
        let key = self.key(name)?;
        let mode = expected.map(update).map_or(PutMode::Create, PutMode::Update);
        match wait(|| self.store.put_opts(&key, bytes.clone().into(), mode.clone().into())) {
            Ok(written) => Ok(ETag::from_etag(written.e_tag)),
            Err(Error::Precondition { .. } | Error::AlreadyExists { .. }) => {
                // An answer may be lost, and the request sent again.
                let same = self.read(name)?.filter(|(found, _)| *found == bytes);
                same.map(|(_, version)| version).with_context(|| {
                    format!("another playtrace has changed {}; run this again", self.url(name))
                })
            }
            Err(error) => Err(self.explain(name, &error)),
        }
    }

    /// Fails if the server cannot [`compare_and_swap`](Self::compare_and_swap), so that no work is
    /// done for a commit that must fail. It asks for a write whose condition can never hold.
    pub fn ensure_conditional_writes(&self) -> Result<()> {
        let name = format!("{PARTS_FOLDER}/probe");
        let never = PutMode::Update(UpdateVersion { e_tag: Some("\"0\"".into()), version: None });
        let key = self.key(&name)?;
        match wait(|| self.store.put_opts(&key, PutPayload::default(), never.clone().into())) {
            // Some servers check the condition only against an object that exists.
            Ok(_) => self.remove([&*name]),
            Err(error) if mentions(&error, &UNSUPPORTED.to_string()) => bail!(
                "{} is on a server with no conditional writes, which a corpus needs; curate into a \
                 folder, and copy that to the bucket",
                self.url("")
            ),
            // Any other fault is reported by the request that it matters to.
            Err(_) => Ok(()),
        }
    }

    /// Copies an object on the server, to another folder of the same bucket.
    pub fn copy(&self, name: &str, to: &Self) -> Result<()> {
        ensure!(self.name == to.name, "{} is in another bucket", to.url(name));
        let source = self.key(name)?;
        let target = to.key(name)?;
        self.request(name, || self.store.copy(&source, &target))
    }

    pub fn remove<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let keys: Vec<Key> = names.into_iter().map(|name| self.key(name)).collect::<Result<_>>()?;
        let removed = || self.store.delete_stream(stream::iter(keys.clone()).map(Ok).boxed());
        self.request("", || removed().try_for_each(async |_| Ok(())))
    }

    pub(crate) fn key(&self, name: &str) -> Result<Key> {
        Key::parse(self.path(name))
            .map_err(|_| anyhow!("{:?} is not a valid name for an object", self.url(name)))
    }

    /// Runs a request about `name`, and explains its failure.
    fn request<T, F: Future<Output = Result<T, Error>>>(
        &self,
        name: &str,
        request: impl Fn() -> F,
    ) -> Result<T> {
        wait(request).map_err(|error| self.explain(name, &error))
    }

    /// Does as [`Self::request`], but gives `None` if the object does not exist.
    fn request_optional<T, F: Future<Output = Result<T, Error>>>(
        &self,
        name: &str,
        request: impl Fn() -> F,
    ) -> Result<Option<T>> {
        match wait(request) {
            Err(error @ Error::NotFound { .. }) if !mentions(&error, "NoSuchBucket") => Ok(None),
            answer => answer.map(Some).map_err(|error| self.explain(name, &error)),
        }
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.prefix).trim_matches('/').into()
    }

    fn explain(&self, name: &str, error: &Error) -> anyhow::Error {
        let url = self.url(name);
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        let refusals = ["403 Forbidden", "401 Unauthorized"];
        if let Error::Precondition { .. } = error {
            anyhow!("{url} changed as it was read; run this again")
        } else if let Some(cause) =
            causes.find_map(|cause| cause.downcast_ref::<HttpError>()?.source())
        {
            anyhow!("{url} cannot be reached ({cause}); check the network and the endpoint")
        } else if mentions(error, "NoSuchBucket") {
            anyhow!("{url} is in a bucket that does not exist; create it, or check its name")
        } else if mentions(error, "RequestTimeTooSkewed") {
            anyhow!("{url} was refused as this machine's clock is wrong; set it")
        } else if refusals.iter().any(|status| mentions(error, status)) {
            anyhow!("{url} was refused; check the key, its secret, and its rights to that folder")
        } else if mentions(error, "redirect") {
            anyhow!("{url} is in another region; set AWS_REGION, or `region` under [upload]")
        } else if mentions(error, "Encountered object with invalid path") {
            anyhow!("{url} has an object whose name no file may have; rename it: {error}")
        } else if let Some(code) = xml_element(error, "Code").filter(|code| code != "NoSuchKey") {
            // The rest of an answer may repeat a token.
            let message = xml_element(error, "Message").unwrap_or_default();
            anyhow!("{url} was refused with {code}: {message}")
        } else if let Error::NotFound { .. } = error {
            anyhow!("{url} is missing; copy it there again")
        } else {
            anyhow!("{url}: {error}")
        }
    }
}

/// object_store gives a server's status and answer only as text, in an error type that is private.
fn mentions(error: &Error, words: &str) -> bool {
    error.to_string().contains(words)
}

/// Reads an element of the XML in which a server says what is wrong.
fn xml_element(error: &Error, name: &str) -> Option<String> {
    Some(error.to_string().split_once(&format!("<{name}>"))?.1.split_once('<')?.0.into())
}

fn object(name: &str, meta: &ObjectMeta) -> Object {
    Object {
        name: name.into(),
        bytes: meta.size,
        modified_ms: meta.last_modified.timestamp_millis(),
        version: ETag::from_etag(meta.e_tag.clone()),
    }
}

pub(crate) fn pieces(bytes: u64) -> impl Iterator<Item = Range<u64>> {
    (0..bytes).step_by(PIECE_BYTES as usize).map(move |start| start..bytes.min(start + PIECE_BYTES))
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        net::TcpListener,
        thread,
    };

    use super::*;

    /// Probes a server that gives one answer, and then goes away.
    fn probe(status: &'static str) -> Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Some(format!("http://{}", listener.local_addr().unwrap()));
        let server = thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let head = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<String> = head.take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").unwrap();
            head
        });
        let access =
            Access { endpoint, key: Some(["id".into(), "secret".into()]), ..Access::default() };
        let outcome =
            Bucket::open("s3://play/corpus".as_ref(), &access)?.ensure_conditional_writes();
        assert!(server.join().unwrap().iter().any(|line| line.starts_with("if-match")));
        outcome
    }

    #[test]
    fn a_server_with_no_conditional_writes_is_refused_at_the_first_answer() {
        let refusal = probe("501 Not Implemented").unwrap_err().to_string();
        assert!(
            refusal.starts_with("s3://play/corpus is on a server with no conditional"),
            "{refusal}"
        );
        probe("404 Not Found").unwrap();
    }
}

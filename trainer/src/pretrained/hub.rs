//! Downloading an encoder's files from the Hugging Face hub into a cache.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use playtrace_schemas::{checksum::sha256_of_file, document::write_atomically, run::paths};
use playtrace_util::progress::Progress;

use crate::nn::tensors::TensorFile;

const HUB: &str = "https://huggingface.co";
const WEIGHTS: &str = "model.safetensors";
pub(super) const DIFFUSERS_WEIGHTS: &str = "diffusion_pytorch_model.safetensors";

/// A default encoder, pinned to the version that the documented figures were measured with.
struct Pinned {
    name: &'static str,
    commit: &'static str,
    /// The name and the SHA-256 of each file.
    files: &'static [(&'static str, &'static str)],
}

const PINNED: [Pinned; 5] = [
    Pinned {
        name: "sentence-transformers/all-MiniLM-L6-v2",
        commit: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        files: &[
            ("config.json", "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41"),
            ("tokenizer.json", "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037"),
            (WEIGHTS, "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"),
        ],
    },
    Pinned {
        name: "timm/resnet18.a1_in1k",
        commit: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        files: &[(WEIGHTS, "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612")],
    },
    Pinned {
        name: "facebook/dinov2-small",
        commit: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        files: &[(WEIGHTS, "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1")],
    },
    Pinned {
        name: "google/siglip-base-patch16-224",
        commit: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        files: &[
            ("config.json", "cd85b3d28829722820bcb89a2cfbb4160e55fd359249a3044da724166a8d9688"),
            ("tokenizer.json", "c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920"),
            (WEIGHTS, "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8"),
        ],
    },
    Pinned {
        name: "stabilityai/sd-vae-ft-mse",
        commit: "31f26fdeee1355a5c34592e401dd41e45d25a493",
        files: &[(
            DIFFUSERS_WEIGHTS,
            "a1d993488569e928462932c8c38a0760b874d166399b14414135bd9c42df5815",
        )],
    },
];

/// The hub's settings, read from the environment as `huggingface_hub` reads them.
#[derive(Debug, PartialEq)]
struct Hub {
    endpoint: String,
    token: Option<String>,
    is_offline: bool,
}

impl Hub {
    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let is_true = |name| {
            let value = variable(name).unwrap_or_default().to_uppercase();
            ["1", "ON", "YES", "TRUE"].contains(&value.as_str())
        };
        let endpoint =
            variable("HF_ENDPOINT").unwrap_or(HUB.into()).trim_end_matches('/').to_owned();
        let sends_token = !is_true("HF_HUB_DISABLE_IMPLICIT_TOKEN")
            && playtrace_storage::is_https_or_loopback(&endpoint);
        let token = variable("HF_TOKEN").map(|token| token.trim().to_owned());
        Self {
            token: token.filter(|token| sends_token && !token.is_empty()),
            is_offline: is_true("HF_HUB_OFFLINE"),
            endpoint,
        }
    }

    fn download(&self, name: &str, file: &str, path: &Path) -> Result<()> {
        let pinned = PINNED.iter().find(|pinned| pinned.name == name);
        let revision = pinned.map_or("main", |pinned| pinned.commit);
        let address = format!("{}/{name}/resolve/{revision}/{file}", self.endpoint);
        let mut request = playtrace_storage::web_client().get(&address);
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let response = request.config().http_status_as_error(false).build().call();
        let response = response.map_err(|cause| anyhow!("{address}: {cause}"))?;
        match response.status().as_u16() {
            200 => {}
            status @ (401 | 403) => bail!(
                "{address} was refused with status {status}; check the name and, if the model is \
                 gated or private, set HF_TOKEN to a token that may read it"
            ),
            status => bail!("{address} was answered with status {status}"),
        }
        let mut body = response.into_body().into_reader();
        write_atomically(path, |partial| {
            Ok(io::copy(&mut body, &mut fs_err::File::create(partial)?).map(drop)?)
        })?;
        let expected =
            pinned.and_then(|pinned| pinned.files.iter().find(|(known, _)| *known == file));
        if let Some((_, sha256)) = expected {
            ensure!(
                sha256_of_file(path)? == *sha256,
                "{address} is not the file that playtrace was tested with; check HF_ENDPOINT and any proxy"
            );
        }
        Ok(())
    }
}

/// Returns the folder that holds an encoder's `files`: `name` itself if it is an absolute path, or
/// else a folder in the cache. Only an encoder that is not yet cached needs the network.
pub fn fetch(name: &str, files: &[&str], progress: &dyn Progress) -> Result<PathBuf> {
    if Path::new(name).is_absolute() {
        return Ok(name.into());
    }
    let is_plain = |part: &str| {
        !part.starts_with('.')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_name =
        name.split_once('/').is_some_and(|(owner, model)| is_plain(owner) && is_plain(model));
    ensure!(is_name, "it is neither a folder nor a name on the hub");
    let cache =
        playtrace_util::cache_folder().context("there is no home folder; set PLAYTRACE_CACHE")?;
    let folder = cache.join("encoders").join(name);
    let is_complete = || files.iter().all(|file| folder.join(file).is_file());
    if is_complete() {
        return Ok(folder);
    }
    let hub = Hub::from_variables(|name| env::var(name).ok());
    ensure!(!hub.is_offline, "HF_HUB_OFFLINE forbids fetching it");
    progress.note(&format!("fetching the encoder {name} into {}", folder.display()));

    // The folder is moved into place whole, so a failed or concurrent download leaves no part.
    let parent = folder.with_file_name("");
    fs_err::create_dir_all(&parent)?;
    let staging = tempfile::tempdir_in(parent)?;
    for file in files {
        hub.download(name, file, &staging.path().join(file))?;
    }
    if folder.exists() && !is_complete() {
        fs_err::remove_dir_all(&folder)?;
    }
    fs_err::rename(staging.path(), &folder)
        .or_else(|cause| is_complete().then_some(()).ok_or(cause))?;
    Ok(folder)
}

/// Opens the weights of an encoder that needs no other file.
pub fn open_weights(name: &str, progress: &dyn Progress) -> Result<TensorFile> {
    TensorFile::open(&fetch(name, &[WEIGHTS], progress)?.join(WEIGHTS))
}

/// Returns the absolute path if `name` is a folder, relative to `beside`, and else `name` itself.
pub fn resolve(name: &str, beside: &Path) -> Result<String> {
    let folder = paths::resolved(&beside.join(name))?;
    let is_path = folder.is_dir() || name.starts_with(['.', '/']);
    Ok(if is_path { folder.display().to_string() } else { name.into() })
}

#[cfg(test)]
mod tests {
    use std::{
        collections::HashMap,
        io::{BufRead, BufReader, Write},
        net::TcpListener,
        thread,
    };

    use super::*;

    fn hub_with(variables: &[(&str, &str)]) -> Hub {
        let variables: HashMap<_, _> = variables.iter().copied().collect();
        Hub::from_variables(|name| variables.get(name).map(|&value| value.into()))
    }

    #[test]
    fn the_variables_mean_what_they_mean_to_the_hubs_own_client() {
        let is_offline = |value| hub_with(&[("HF_HUB_OFFLINE", value)]).is_offline;
        assert!(["1", "on", "Yes", "TRUE"].into_iter().all(is_offline));
        assert!(!["0", ""].into_iter().any(is_offline));
        let token_with = |other| hub_with(&[("HF_TOKEN", "hf_a\n"), other]).token;
        assert_eq!(token_with(("", "")).as_deref(), Some("hf_a"));
        assert_eq!(token_with(("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")), None);
        assert_eq!(token_with(("HF_ENDPOINT", "http://mirror.example.com")), None);
    }

    #[test]
    fn a_built_in_encoder_is_asked_for_by_commit_with_the_token_and_other_bytes_are_refused() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let server = thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let head = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<String> = head.take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nother").unwrap();
            head.join("\n")
        });
        let hub = hub_with(&[("HF_ENDPOINT", &endpoint), ("HF_TOKEN", "hf_a")]);
        let folder = tempfile::tempdir().unwrap();
        let error = hub.download(PINNED[1].name, WEIGHTS, &folder.path().join("file"));
        let message = error.unwrap_err().to_string();
        assert!(message.contains("not the file that playtrace was tested with"));
        let request = server.join().unwrap();
        assert!(request.contains(PINNED[1].commit) && request.contains("Bearer hf_a"), "{request}");
    }
}

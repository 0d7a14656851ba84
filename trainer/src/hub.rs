//! Getting an encoder's files from the Hugging Face hub, once.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_schemas::{document::write_atomically, folder, progress::Progress, run::paths};

const HUB: &str = "https://huggingface.co";

/// `name` if that is a folder, or else its folder in our cache. What is there needs no network.
pub fn fetched(name: &str, files: &[&str], progress: &dyn Progress) -> Result<PathBuf> {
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
    let folder = folder::cache().context("set PLAYTRACE_CACHE")?.join("encoders").join(name);
    let is_whole = || files.iter().all(|file| folder.join(file).is_file());
    if is_whole() {
        return Ok(folder);
    }
    ensure!(env::var("HF_HUB_OFFLINE").as_deref() != Ok("1"), "HF_HUB_OFFLINE forbids fetching it");
    progress.note(&format!("fetching the encoder {name} into {}", folder.display()));

    let hub = env::var("HF_ENDPOINT").unwrap_or(HUB.into());
    let agent = playtrace_storage::web_client();
    // Moved into place whole, so that a failure or another fetch leaves no half of one.
    let parent = folder.with_file_name("");
    fs_err::create_dir_all(&parent)?;
    let staging = tempfile::tempdir_in(parent)?;
    for file in files {
        let address = format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/'));
        let mut body = agent
            .get(&address)
            .call()
            .map_err(|cause| anyhow!("{address}: {cause}"))?
            .into_body()
            .into_reader();
        write_atomically(&staging.path().join(file), |partial| {
            Ok(io::copy(&mut body, &mut fs_err::File::create(partial)?).map(drop)?)
        })?;
    }
    if folder.exists() && !is_whole() {
        fs_err::remove_dir_all(&folder)?;
    }
    fs_err::rename(staging.path(), &folder)
        .or_else(|cause| is_whole().then_some(()).ok_or(cause))?;
    Ok(folder)
}

/// A folder's whole path, or a name as it is. A relative path begins at `beside`.
pub fn located(name: &str, beside: &Path) -> Result<String> {
    let folder = paths::resolved(&beside.join(name))?;
    let is_path = folder.is_dir() || name.starts_with(['.', '/']);
    Ok(if is_path { folder.display().to_string() } else { name.into() })
}

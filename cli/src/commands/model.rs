//! `train`, `eval` and `play`: finds libtorch, and hands the command to `playtrace-model`, whose
//! source is in `cli/model`.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use playtrace_cli::child::limit_spinning;

const EXECUTABLE: &str = if cfg!(windows) { "playtrace-model.exe" } else { "playtrace-model" };
const TORCH_VERSION: &str = "2.11";
const LIBRARY: &str = if cfg!(windows) { "lib/torch_cpu.dll" } else { "lib/libtorch_cpu.so" };
const LIBRARY_PATH: &str = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

/// Returns only if the hand-over fails.
pub fn run() -> Result<()> {
    let mut command = command()?;
    exec(command.args(env::args_os().skip(1)))
        .with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Returns a command that starts `playtrace-model` with its libtorch.
pub fn command() -> Result<Command> {
    ensure!(
        !cfg!(target_os = "macos"),
        "the model commands need Linux or Windows; copy the corpus or run there"
    );
    let executable = env::current_exe()?.with_file_name(EXECUTABLE);
    ensure!(
        executable.is_file(),
        "{} is missing, so this playtrace only records and curates; install the full one, or in a \
         checkout run scripts/setup and `cargo build --release`",
        executable.display()
    );
    let inherited = env::var_os(LIBRARY_PATH).unwrap_or_default();
    let inherited = env::split_paths(&inherited).filter(|folder| !folder.as_os_str().is_empty());
    let folders =
        env::join_paths([find_libtorch(&executable)?.join("lib")].into_iter().chain(inherited))?;
    let mut command = Command::new(executable);
    limit_spinning(&mut command).env(LIBRARY_PATH, folders);
    Ok(command)
}

/// Replaces this process, so that signals reach the trainer.
#[cfg(unix)]
fn exec(command: &mut Command) -> std::io::Result<()> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

/// Ctrl-C reaches both processes, so this one ignores it and waits.
#[cfg(windows)]
fn exec(command: &mut Command) -> std::io::Result<()> {
    playtrace_cli::stop_flag()?;
    std::process::exit(command.status()?.code().unwrap_or(1))
}

fn find_libtorch(executable: &Path) -> Result<PathBuf> {
    if let Some(named) =
        env::var_os("LIBTORCH").filter(|named| !named.is_empty()).map(PathBuf::from)
    {
        ensure!(
            is_usable(&named),
            "LIBTORCH is {}, which is not libtorch {TORCH_VERSION}; set it to the `torch` folder \
             of PyTorch {TORCH_VERSION}, or unset it and run scripts/setup",
            named.display()
        );
        return Ok(named);
    }
    let packaged = executable.with_file_name("../lib/playtrace/torch");
    // A Debian package was built on another machine, where that path meant something else.
    let built_with = option_env!("LIBTORCH").filter(|_| !packaged.exists());
    let built_with = built_with.and_then(|path| std::fs::canonicalize(path).ok());
    let candidates =
        built_with.into_iter().chain(std::iter::once_with(installed_pytorch).flatten());
    candidates.chain(cached()).chain([packaged]).find(|folder| is_usable(folder)).with_context(|| {
        format!(
            "training needs libtorch {TORCH_VERSION}, and none was found; run scripts/setup, or \
             `pip install torch=={TORCH_VERSION}.0`, or set LIBTORCH to its folder"
        )
    })
}

fn is_usable(folder: &Path) -> bool {
    let header = std::fs::read_to_string(folder.join("include/torch/headeronly/version.h"));
    folder.join(LIBRARY).is_file()
        && header.is_ok_and(|header| header.contains(&format!("\"{TORCH_VERSION}.")))
}

fn installed_pytorch() -> Option<PathBuf> {
    let script =
        "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])";
    let output = Command::new(PYTHON).args(["-c", script]).current_dir("/").output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

/// The folders where `scripts/setup` installs libtorch.
fn cached() -> impl Iterator<Item = PathBuf> {
    playtrace_util::cache_folder().into_iter().flat_map(|cache| {
        ["cuda", "cpu"]
            .map(|flavour| cache.join(format!("libtorch-{TORCH_VERSION}.0-{flavour}/torch")))
    })
}

//! Turns an environment's name into the command that starts its simulator.

use std::{env, process::Command};

use anyhow::{Result, bail};
use tempfile::TempDir;

const ADAPTER: &str = "playtrace_vizdoom";
/// The adapter's files that serve the protocol. They are embedded, so that no checkout is needed.
const ADAPTER_FILES: [(&str, &str); 7] = [
    ("__init__.py", include_str!("../../../../python/playtrace_vizdoom/__init__.py")),
    ("__main__.py", include_str!("../../../../python/playtrace_vizdoom/__main__.py")),
    ("game.py", include_str!("../../../../python/playtrace_vizdoom/game.py")),
    ("patrols.py", include_str!("../../../../python/playtrace_vizdoom/patrols.py")),
    ("serve.py", include_str!("../../../../python/playtrace_vizdoom/serve.py")),
    ("teachers.py", include_str!("../../../../python/playtrace_vizdoom/teachers.py")),
    ("walls.py", include_str!("../../../../python/playtrace_vizdoom/walls.py")),
];
/// Runs the adapter without the working folder on its path, where files could pass for modules.
const RUN_ADAPTER: &str = "import runpy, sys; sys.path[0] = sys.argv.pop(1); \
                           runpy.run_module(sys.argv.pop(1), run_name='__main__')";

pub struct Launcher {
    pub command: Command,
    /// What to tell the user if the command does not start.
    pub remedy: &'static str,
    _files: Option<TempDir>,
}

pub fn launcher(name: &str) -> Result<Launcher> {
    match name.split_once(':') {
        Some(("vizdoom", scenario)) => vizdoom(scenario),
        Some(("exec", program)) => {
            let path = std::path::absolute(program).unwrap_or_default();
            let command = if path.is_file() { Command::new(path) } else { Command::new(program) };
            let remedy =
                "give the path of an executable, with no arguments; a script needs `chmod +x`";
            Ok(Launcher { command, remedy, _files: None })
        }
        _ => bail!(
            "there is no environment {name:?}; give vizdoom:SCENARIO, such as \
             vizdoom:defend_the_center, or exec:PROGRAM"
        ),
    }
}

fn vizdoom(scenario: &str) -> Result<Launcher> {
    let files = tempfile::tempdir()?;
    let package = files.path().join(ADAPTER);
    fs_err::create_dir(&package)?;
    ADAPTER_FILES.iter().try_for_each(|(name, code)| fs_err::write(package.join(name), code))?;
    let python = env::var_os("PLAYTRACE_PYTHON").filter(|python| !python.is_empty());
    let mut command = Command::new(python.unwrap_or("python3".into()));
    command.args(["-c", RUN_ADAPTER]).arg(files.path()).args([ADAPTER, "serve", "--", scenario]);
    command.envs(playtrace_util::cache_folder().map(|cache| ("PLAYTRACE_CACHE", cache)));
    let remedy = "install Python 3.11 or later, or set PLAYTRACE_PYTHON to it";
    Ok(Launcher { command, remedy, _files: Some(files) })
}

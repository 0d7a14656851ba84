//! Starts the app when the user logs in, or stops doing so.

use std::path::Path;

use anyhow::{Context, Result};
use auto_launch::{AutoLaunchBuilder, LinuxLaunchMode, WindowsEnableMode};

/// The uninstaller removes the entry of this name.
const ENTRY_NAME: &str = "playtrace";

pub fn set_starts_at_login(starts: bool, config: &Path) -> Result<()> {
    let entry = AutoLaunchBuilder::new()
        .set_app_name(ENTRY_NAME)
        .set_app_path(&quoted(&std::env::current_exe()?)?)
        .set_args(&["--config", &quoted(config)?])
        .set_windows_enable_mode(WindowsEnableMode::CurrentUser)
        .set_linux_launch_mode(LinuxLaunchMode::XdgAutostart)
        .build()?;
    if starts { entry.enable() } else { entry.disable() }
        .context("the start at login cannot be set")
}

/// auto-launch joins a command's words as they are, so each path is quoted here.
fn quoted(path: &Path) -> Result<String> {
    let text =
        path.to_str().with_context(|| format!("{} is not Unicode; rename it", path.display()))?;
    // No path on Windows has a quote. A desktop entry escapes an argument, and then the whole value.
    let escape = |character| match character {
        _ if cfg!(windows) => String::from(character),
        '"' | '`' | '$' => format!("\\\\{character}"),
        '\\' => "\\".repeat(4),
        '\n' => "\\n".into(),
        '%' => "%%".into(),
        _ => character.into(),
    };
    Ok(format!("\"{}\"", String::from_iter(text.chars().map(escape))))
}

#[cfg(all(test, unix))]
mod tests {
    #[test]
    fn a_path_stays_one_word_of_a_desktop_entry() {
        let quoted = super::quoted(r#"/home/Zoé/my $games/100% "a\b""#.as_ref()).unwrap();
        assert_eq!(quoted, r#""/home/Zoé/my \\$games/100%% \\"a\\\\b\\"""#);
    }
}

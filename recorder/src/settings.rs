//! The settings of a recording, and the file in which a team hands them out.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result};
use playtrace_desktop::{Backend, Desktop, Window, process};
use playtrace_media::{Encoder, OldDriver};
use playtrace_schemas::{
    Rate, Size,
    profile::{self, GameIdentity, Profile},
    settings::read_toml,
};
use playtrace_util::progress::Progress;
use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny},
};

use crate::privacy::hotkeys::Hotkeys;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The folder in which `record --watch` puts its recordings.
    pub folder: PathBuf,
    pub tester: Option<String>,
    pub task: Option<String>,
    pub(crate) consent_version: Option<String>,
    /// The team's own terms, which the tray app shows when it asks for consent.
    pub(crate) consent_text: Option<String>,
    /// Whether the team asks for the game's sound.
    pub game_audio: bool,
    /// Only the tester can set this, so the team's file cannot.
    #[serde(skip)]
    pub consents_to_audio: bool,
    pub fps: Rate,
    /// The size of stored frames. Without one, they follow the window's size.
    pub size: Option<Size>,
    #[serde(deserialize_with = "unless_auto")]
    pub encoder: Option<Encoder>,
    #[serde(deserialize_with = "unless_auto")]
    pub backend: Option<Backend>,
    pub(crate) sounds: bool,
    pub(crate) hotkeys: Hotkeys,
    pub games: Vec<Profile>,
    /// Files that each hold one more profile for `games`.
    profiles: Vec<PathBuf>,
    /// `playtrace upload` reads this table itself.
    upload: IgnoredAny,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            folder: "recordings".into(),
            tester: None,
            task: None,
            consent_version: None,
            consent_text: None,
            game_audio: false,
            consents_to_audio: false,
            fps: Rate::hz(30),
            size: None,
            encoder: None,
            backend: None,
            sounds: true,
            hotkeys: Hotkeys::default(),
            games: Vec::new(),
            profiles: Vec::new(),
            upload: IgnoredAny,
        }
    }
}

impl Settings {
    /// The name under which a team hands out its settings.
    pub const FILE: &str = "playtrace.toml";

    /// Looks for the team's file in the current folder, and then beside the executable.
    pub fn find_file() -> Result<Option<PathBuf>> {
        let candidates = [Self::FILE.into(), std::env::current_exe()?.with_file_name(Self::FILE)];
        Ok(candidates.into_iter().find(|path: &PathBuf| path.is_file()))
    }

    /// Reads the file that `--config` names, or else the one that [`Self::find_file`] finds. With
    /// neither, every setting has its default.
    pub fn load(config: Option<&Path>) -> Result<Self> {
        match config {
            Some(file) => Self::read(file),
            None => Self::find_file()?.map_or(Ok(Self::default()), |file| Self::read(&file)),
        }
    }

    /// Reads a settings file. The paths in it are relative to its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let mut settings: Self = read_toml(path)?;
        let folder = path.parent().unwrap_or(path);
        settings.folder = folder.join(&settings.folder);
        for file in std::mem::take(&mut settings.profiles) {
            settings.games.push(read_toml(&folder.join(file))?);
        }
        settings.hotkeys.check().with_context(|| format!("{} cannot be used", path.display()))?;
        Ok(settings)
    }

    pub fn connect(&self, whole_screen: bool) -> Result<Box<dyn Desktop>> {
        playtrace_desktop::connect(self.backend.unwrap_or_else(|| Backend::best(whole_screen)))
    }

    /// Returns the hotkeys that pause, mark and erase, as people write them.
    pub fn hotkey_names(&self) -> [String; 3] {
        let Hotkeys { pause, mark, discard, .. } = &self.hotkeys;
        [pause, mark, discard].map(ToString::to_string)
    }

    /// Whether pressing `code` while the keys in `held` are down completes a hotkey.
    pub fn is_hotkey(&self, code: &str, held: &[String]) -> bool {
        let Hotkeys { pause, mark, discard, stop } = &self.hotkeys;
        [pause, mark, discard, stop].iter().any(|chord| chord.is_completed(code, held))
    }

    /// Returns the first encoder that works, and why each one before it failed. It tries the
    /// hardware encoder that was asked for, or all of them if none was, and then software.
    pub(crate) fn probe_encoders(&self) -> Result<(Encoder, Vec<anyhow::Error>)> {
        let is_wanted = |&encoder: &Encoder| {
            encoder != Encoder::Software && self.encoder.is_none_or(|asked| asked == encoder)
        };
        let mut failures = Vec::new();
        for encoder in Encoder::ALL.into_iter().filter(is_wanted) {
            match encoder.probe() {
                Ok(()) => return Ok((encoder, failures)),
                Err(cause) => failures.push(cause),
            }
        }
        Encoder::Software
            .probe()
            .context("no H.264 encoder works; install an FFmpeg with libx264")?;
        Ok((Encoder::Software, failures))
    }

    /// Whether the tester would expect the encoder that failed for this `cause` to work.
    pub(crate) fn should_have_worked(&self, cause: &anyhow::Error) -> bool {
        self.encoder.is_some() || cause.is::<OldDriver>()
    }

    pub(crate) fn choose_encoder(&self, progress: &dyn Progress) -> Result<Encoder> {
        let (encoder, failures) = self.probe_encoders()?;
        for cause in failures.iter().filter(|cause| self.should_have_worked(cause)) {
            progress.warn(&format!("{cause:#}"));
        }
        if encoder != Encoder::Software {
            progress.note(&format!("encoding on the graphics card, with {}", encoder.name()));
        } else if !failures.is_empty() {
            progress.note(
                "no hardware encoder works here, so encoding is in software, with libx264; \
                 `playtrace doctor` says why",
            );
        }
        Ok(encoder)
    }

    /// Finds the team's game that `window` shows, if it shows one.
    pub fn listed_game(&self, window: &Window) -> Option<&Profile> {
        with_identity(Some(window), |game| game.matches(&self.games).first().copied())
    }

    /// Combines the built-in and the team's profiles for `window` with the one that `--game` gave.
    pub(crate) fn profile_for(&self, window: Option<&Window>, given: Option<&Profile>) -> Profile {
        with_identity(window, |game| profile::resolve(game, &self.games, given))
    }
}

fn with_identity<T>(window: Option<&Window>, work: impl FnOnce(&GameIdentity) -> T) -> T {
    let Some(window) = window else { return work(&GameIdentity::default()) };
    let executable = window.pid.and_then(process::executable_name);
    let programs: Vec<&str> = window.class.iter().chain(&executable).map(String::as_str).collect();
    work(&GameIdentity { names: &[], programs: &programs, title: &window.title })
}

fn unless_auto<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let text = String::deserialize(deserializer)?;
    (text != "auto").then(|| text.parse().map_err(D::Error::custom)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<Settings> {
        let folder = tempfile::Builder::new().prefix("équipe ").tempdir().unwrap();
        std::fs::write(folder.path().join("team.toml"), bytes).unwrap();
        std::fs::write(folder.path().join("doom.toml"), "name = 'doom'").unwrap();
        let settings = Settings::read(&folder.path().join("team.toml"))?;
        Ok(Settings { folder: settings.folder.strip_prefix(&folder)?.into(), ..settings })
    }

    #[test]
    fn ordinary_forms_of_the_file_read_the_same() {
        let clean = "tester = 'Zoé'\nencoder = 'auto'\nprofiles = ['doom.toml']\n";
        let expected = read(clean).unwrap();
        assert_eq!((expected.tester.as_deref(), &*expected.games[0].name), (Some("Zoé"), "doom"));
        let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [marked.into_bytes(), utf16] {
            assert_eq!(read(bytes).unwrap(), expected);
        }
        let windows_1252: Vec<u8> = clean.chars().map(|c| c as u8).collect();
        assert!(read(windows_1252).unwrap_err().to_string().contains("save it as UTF-8"));
    }

    #[test]
    fn mistakes_name_the_file_and_the_remedy() {
        for (text, remedy) in [
            ("fsp = 30", "unknown field `fsp`"),
            ("folder = \"C:\\Users\\me\"", "single quotes"),
            ("tester = “t1”", "straight quotes"),
            ("encoder = 'nvidia'", "give nvenc"),
            ("hotkeys.mark = 'LeftAlt+U'", "two hotkeys"),
            ("hotkeys.mark = 'Crtl+B'", "Ctrl, Shift, Alt, LeftAlt or Meta"),
            ("consents_to_audio = true", "unknown field `consents_to_audio`"),
            ("[[games]]\nname = 'a'\nmask = []", "unknown field `mask`"),
        ] {
            let message = format!("{:#}", read(text).unwrap_err());
            assert!(message.contains("team.toml") && message.contains(remedy), "{message}");
        }
    }

    #[test]
    fn the_example_that_testers_get_masks_chat_even_under_another_name() {
        let settings = read(include_str!("../packaging/playtrace.toml")).unwrap();
        let class = Some("Minetest".into());
        let window = Window { id: 1, title: "".into(), class, pid: None, size: Size::new(64, 64) };
        let profile = settings.profile_for(Some(&window), Some(&Profile::named("modded")));
        assert_eq!(profile.name, "modded");
        assert!(profile.chats[0].open[0].is("KeyT") && !profile.masks.is_empty());
    }
}

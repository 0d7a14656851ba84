//! What a tester has agreed to in the tray app, and the settings that follow from that.
//!
//! The answers are kept among the user's own settings, apart from the team's file, which anyone may
//! copy. They hold only for the terms that the tester was shown.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use playtrace_desktop::Window;
use playtrace_schemas::{
    checksum::sha256_of, document::Document, profile::Profile, recording::MODEL_TESTER,
    upload_settings::UploadSettings,
};
use serde::{Deserialize, Serialize};

use crate::{settings::Settings, watch::check_settings};

/// The version of [`STORED`] and [`NEVER_STORED`], which stands in for a team's own.
const STATEMENT_VERSION: &str = "playtrace-1";
const STORED: [&str; 5] = [
    "The game's name, its picture with the cursor, and where its window is on your screen.",
    "Every key and button that you press in the game. Someone could work out from these what you typed.",
    "How you move the mouse, and what you do on a gamepad.",
    "When you mark a moment, pause, chat, erase something or leave the game.",
    "The name that you give below, the date and time, your keyboard layout, and the names of your input devices.",
];
const NEVER_STORED: [&str; 3] = [
    "Anything that you type, click, see or hear in another program.",
    "Your microphone or your camera.",
    "Anything while you have paused.",
];
/// These programs run many things besides games, so a window's title must match too.
const RUNTIMES: &str = "java javaw python pythonw mono dotnet electron wine applicationframehost \
    steam_proton steam_app_default";
const MAX_NAME_LENGTH: usize = 64;

/// All that the tester is asked to agree to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// This is stored in each recording.
    pub version: String,
    pub stored: Vec<String>,
    pub never_stored: Vec<String>,
    pub team_text: Option<String>,
    /// The team's games, each with the programs by which it is known.
    pub games: Vec<String>,
    pub asks_for_audio: bool,
    pub upload_to: Option<PathBuf>,
    pub upload_endpoint: Option<String>,
    /// Set if the team asks for automatic uploads.
    pub upload_delay_minutes: Option<u64>,
    pub max_disk_gb: Option<f64>,
}

/// The tester's answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    pub terms: Terms,
    pub tester: String,
    pub allows_audio: bool,
    pub allows_automatic_uploads: bool,
    pub starts_at_login: bool,
    /// The games that the tester has added to the team's.
    pub games: Vec<Profile>,
}

impl Document for Consent {
    const FILE: &'static str = "consent.json";
    const FORMAT: &'static str = "playtrace-consent";
    const VERSION: u32 = 1;
}

/// A team's settings file, with what this user has answered to it.
pub struct Enrolment {
    pub config: PathBuf,
    pub team: Settings,
    pub upload: UploadSettings,
    pub terms: Terms,
    /// The last answers, which may have been given to other terms.
    pub answers: Option<Consent>,
    /// The user's own folder for this settings file.
    pub folder: PathBuf,
}

impl Enrolment {
    pub fn read(config: &Path) -> Result<Self> {
        let own = dirs::config_dir().context("this user has no folder for settings")?;
        Self::read_with(config, &own.join("playtrace").join("teams"))
    }

    fn read_with(config: &Path, teams_folder: &Path) -> Result<Self> {
        let config = std::path::absolute(config)?;
        let team = Settings::read(&config)?;
        let upload = UploadSettings::read(&config)?;
        let terms = Terms {
            version: team.consent_version.clone().unwrap_or(STATEMENT_VERSION.into()),
            stored: STORED.map(String::from).into(),
            never_stored: NEVER_STORED.map(String::from).into(),
            team_text: team.consent_text.clone(),
            games: team.games.iter().map(describe_game).collect(),
            asks_for_audio: team.game_audio,
            upload_to: upload.to.clone(),
            upload_endpoint: upload.endpoint.clone(),
            upload_delay_minutes: upload.automatic.then(|| upload.delay().as_secs() / 60),
            max_disk_gb: upload.max_disk_gb,
        };
        let name = sha256_of(fs_err::canonicalize(&config)?.as_os_str().as_encoded_bytes());
        let folder = teams_folder.join(&name[..16]);
        // Answers that cannot be read are no consent, and the tester is asked again.
        let answers = Consent::read(&folder).ok();
        Ok(Self { config, team, upload, terms, answers, folder })
    }

    /// Returns the tester's answers, if they were given to the present terms.
    pub fn consent(&self) -> Option<&Consent> {
        self.answers.as_ref().filter(|answers| answers.terms == self.terms)
    }

    /// Returns the settings to record with. It fails without consent.
    pub fn settings(&self) -> Result<Settings> {
        let consent =
            self.consent().context("nothing is recorded or uploaded before you consent")?;
        Ok(self.settings_with(consent))
    }

    pub fn uploads_automatically(&self) -> bool {
        self.upload.automatic && self.consent().is_some_and(|own| own.allows_automatic_uploads)
    }

    pub fn save(&mut self, mut consent: Consent) -> Result<()> {
        ensure!(consent.terms == self.terms, "your team's settings have changed; reload the page");
        consent.tester = consent.tester.trim().into();
        ensure!(
            (1..=MAX_NAME_LENGTH).contains(&consent.tester.chars().count()),
            "give a name of 1 to {MAX_NAME_LENGTH} characters"
        );
        ensure!(
            consent.tester != MODEL_TESTER,
            "that name stands for a model's play; give another"
        );
        consent.allows_audio &= self.terms.asks_for_audio;
        consent.allows_automatic_uploads &= self.upload.automatic;
        let settings = self.settings_with(&consent);
        ensure!(
            !settings.games.is_empty(),
            "there is no game to record; start yours, and choose it"
        );
        check_settings(&settings)?;
        fs_err::create_dir_all(&self.folder)?;
        consent.write(&self.folder)?;
        self.answers = Some(consent);
        Ok(())
    }

    pub fn withdraw(&mut self) -> Result<()> {
        if self.answers.take().is_some() {
            fs_err::remove_file(self.folder.join(Consent::FILE))?;
        }
        Ok(())
    }

    fn settings_with(&self, consent: &Consent) -> Settings {
        let mut settings = self.team.clone();
        settings.tester = Some(consent.tester.clone());
        settings.consent_version = Some(consent.terms.version.clone());
        settings.consents_to_audio = consent.allows_audio;
        settings.games.extend(consent.games.iter().cloned());
        settings
    }
}

fn describe_game(game: &Profile) -> String {
    let title = game.title.as_ref().map(|title| format!(", with a title that starts with {title}"));
    format!(
        "{} (the program {}{})",
        game.name,
        game.programs.join(" or "),
        title.unwrap_or_default()
    )
}

/// Returns a profile by which the game in `window` is recognised, if the window names its program.
pub fn profile_for_window(window: &Window) -> Option<Profile> {
    let program = window.class.as_ref()?.to_lowercase();
    let first_word = window.title.split_whitespace().next()?;
    let mut profile = Profile::named(&program);
    let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if RUNTIMES.split(' ').any(|runtime| runtime == unversioned) {
        profile.title = Some(first_word.into());
    }
    profile.programs = vec![program];
    Some(profile)
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::Size;

    use super::*;

    const TEAM: &str = "consent_version = '3'\n[[games]]\nname = 'doom'\nprograms = ['doom']\n";

    fn read(folder: &Path, config: &str) -> Enrolment {
        std::fs::write(folder.join("team.toml"), config).unwrap();
        Enrolment::read_with(&folder.join("team.toml"), &folder.join("own")).unwrap()
    }

    fn agree_to_all(enrolment: &mut Enrolment, tester: &str) -> Result<()> {
        enrolment.save(Consent {
            terms: enrolment.terms.clone(),
            tester: tester.into(),
            allows_audio: true,
            allows_automatic_uploads: true,
            starts_at_login: false,
            games: Vec::new(),
        })
    }

    #[test]
    fn consent_holds_only_for_the_terms_that_were_shown() {
        let folder = tempfile::tempdir().unwrap();
        let mut enrolment = read(folder.path(), TEAM);
        assert!(enrolment.settings().is_err());
        assert!(agree_to_all(&mut enrolment, "  ").is_err());
        agree_to_all(&mut enrolment, " Zoé ").unwrap();

        let same_terms = read(folder.path(), &format!("fps = 20\n{TEAM}"));
        let settings = same_terms.settings().unwrap();
        assert_eq!(
            [settings.tester, settings.consent_version],
            [Some("Zoé".into()), Some("3".into())]
        );
        assert!(!settings.consents_to_audio && !same_terms.uploads_automatically());
        for changed in [
            TEAM.replace('3', "4"),
            format!("game_audio = true\n{TEAM}"),
            format!("consent_text = 'We may publish it.'\n{TEAM}"),
            format!("{TEAM}[upload]\nto = 's3://elsewhere'"),
            format!("{TEAM}[upload]\nendpoint = 'https://s3.example.com'"),
            TEAM.replace("['doom']", "['doom', 'firefox']"),
        ] {
            assert!(read(folder.path(), &changed).settings().is_err(), "{changed}");
        }
        read(folder.path(), TEAM).withdraw().unwrap();
        assert!(read(folder.path(), TEAM).settings().is_err());
    }

    #[test]
    fn choosing_a_java_game_does_not_choose_every_java_program() {
        let window = |class: &str, title: &str| Window {
            id: 1,
            title: title.into(),
            class: Some(class.into()),
            pid: None,
            size: Size::new(64, 64),
        };
        for runtime in ["javaw", "python3.11", "applicationframehost"] {
            let game = profile_for_window(&window(runtime, "Mindustry 7")).unwrap();
            assert!(
                game.describes(runtime, "Mindustry 8") && !game.describes(runtime, "Tax return")
            );
        }
        let own_program = profile_for_window(&window("Monopoly", "Level 1")).unwrap();
        assert!(own_program.describes("monopoly", "Menu"));
    }
}

//! The tray app's first-run page, on which a tester reads the terms, consents and checks the machine.

use std::{path::PathBuf, sync::Mutex, time::Duration};

use anyhow::Result;
use playtrace_recorder::{
    consent::{Consent, Enrolment, Terms, profile_for_window},
    doctor,
};
use playtrace_schemas::profile::Profile;
use playtrace_util::progress::Collected;
use serde::Serialize;

use crate::folder::lock;

/// The page has this title. Its window shows which program is the browser, which is no game.
const PAGE_TITLE: &str = "Set up playtrace";
/// A narrower or lower window is a panel, except on Windows, which lists minimised games too.
const MIN_GAME_SIDE: u32 = 100;
const SYNC_TEST_DURATION: Duration = Duration::from_secs(4);

pub struct Setup {
    config: PathBuf,
    on_change: fn(),
    /// Two checks at once would take each other's keys.
    checking: Mutex<()>,
}

#[derive(Serialize)]
pub struct SetupView {
    terms: Terms,
    /// The tester's last answers, and whether those were to the present terms.
    answers: Option<Consent>,
    has_consent: bool,
    suggested_name: Option<String>,
    folder: PathBuf,
    /// What the tester presses to pause, to mark and to erase.
    hotkeys: [String; 3],
}

/// An open window of a program that the team's settings do not list.
#[derive(Serialize)]
pub struct Candidate {
    title: String,
    profile: Profile,
}

impl Setup {
    pub fn new(config: PathBuf, on_change: fn()) -> Self {
        Self { config, on_change, checking: Mutex::default() }
    }

    pub fn describe(&self) -> Result<SetupView> {
        let enrolment = Enrolment::read(&self.config)?;
        let has_consent = enrolment.consent().is_some();
        let Enrolment { terms, answers, team, .. } = enrolment;
        Ok(SetupView {
            terms,
            answers,
            has_consent,
            hotkeys: team.hotkey_names(),
            suggested_name: team.tester,
            folder: team.folder,
        })
    }

    pub fn candidates(&self) -> Result<Vec<Candidate>> {
        let team = Enrolment::read(&self.config)?.team;
        let mut windows = team.connect(false)?.windows()?;
        let browsers = windows.iter().filter(|window| window.title.contains(PAGE_TITLE));
        let browsers: Vec<_> = browsers.map(|window| window.class.clone()).collect();
        windows.retain(|window| {
            (cfg!(windows) || window.size.width.min(window.size.height) >= MIN_GAME_SIDE)
                && !browsers.contains(&window.class)
                && team.listed_game(window).is_none()
        });
        windows.sort_by_key(|window| std::cmp::Reverse(window.size.pixels()));
        let mut candidates = Vec::<Candidate>::new();
        for window in windows {
            let profile = profile_for_window(&window);
            let profile =
                profile.filter(|new| candidates.iter().all(|known| known.profile != *new));
            candidates.extend(profile.map(|profile| Candidate { title: window.title, profile }));
        }
        Ok(candidates)
    }

    /// Runs the checks of `playtrace doctor`, which record only a test window of their own.
    pub fn check(&self) -> Result<doctor::Report> {
        let _alone = lock(&self.checking);
        let team = Enrolment::read(&self.config)?.team;
        Ok(doctor::run_checks(&team, SYNC_TEST_DURATION, &Collected::default()))
    }

    /// Stores the tester's consent or, with `None`, withdraws it.
    pub fn answer(&self, consent: Option<Consent>) -> Result<()> {
        let mut enrolment = Enrolment::read(&self.config)?;
        match consent {
            Some(consent) => enrolment.save(consent)?,
            None => enrolment.withdraw()?,
        }
        (self.on_change)();
        Ok(())
    }
}

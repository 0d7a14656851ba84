//! The context that every part of one recording shares, and what follows from it alone: the checks
//! before the start, the announcements, and the manifest.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, AtomicU64},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use playtrace_desktop::{Desktop, Obstacle, Target, clock, sound::Tune};
use playtrace_media::Encoder;
use playtrace_schemas::{profile::Profile, protocol::tray::Report, recording::Manifest};

use crate::{
    capture::{live::LiveFeed, target::CaptureTarget},
    feedback::alerts::Alerts,
    privacy::hotkeys::Hotkeys,
    settings::Settings,
};

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub out: &'a Path,
    pub duration: Option<Duration>,
    pub settings: &'a Settings,
    pub profile: &'a Profile,
    pub encoder: Encoder,
    pub stop: &'a AtomicBool,
    /// The session stores here the id of each window that replaces the first.
    pub window: &'a AtomicU64,
    pub alerts: &'a Alerts<'a>,
    pub feed: Option<&'a LiveFeed>,
}

impl Job<'_> {
    /// Warns of what would spoil the recording, and fails on what rules it out.
    pub fn check(&self, desktop: &dyn Desktop, target: Target) -> Result<()> {
        if !desktop.capabilities().raw_motion {
            self.alerts.warn(
                "this back end hears the pointer and not the mouse, so it misses turns in most 3D games",
            );
        }
        for obstacle in desktop.obstacles(target) {
            match obstacle {
                Obstacle::Warning(message) => self.alerts.tell(Tune::Trouble, &message),
                Obstacle::Refusal(message) => bail!(message),
            }
        }
        ensure!(
            self.profile.masks.is_empty() || target.area.is_some(),
            "the profile of {} has masks, which are parts of its window; record it with --window",
            self.profile.name
        );
        Ok(())
    }

    pub fn announce_start(&self, target: &CaptureTarget) {
        let Hotkeys { pause, mark, discard, stop } = &self.settings.hotkeys;
        let started = format!("recording {target} into {}; Ctrl-C stops", self.out.display());
        self.alerts.tell(Tune::Started, &started);
        self.alerts.progress.note(&format!(
        "in the game, {pause} pauses, {mark} marks a moment, and {discard} erases the last minute"
    ));
        if self.feed.is_some() {
            self.alerts.progress.note(&format!("{stop} stops the model"));
        }
        self.announce_profile(self.profile);
        if self.records_audio() {
            self.alerts.progress.note("the game's own sound is recorded");
        } else if self.settings.game_audio && !self.settings.consents_to_audio {
            self.alerts
                .progress
                .note("the team asks for the game's sound; `record --audio` consents to that");
        }
        self.alerts.report(Report::Recording(Some(self.profile.name.clone())));
    }

    /// Tells the tester what is kept out of the recording.
    pub fn announce_profile(&self, profile: &Profile) {
        let chat = match profile.knows_chats() {
            true => "typing in chat is not recorded",
            false => {
                "no chat is known, so all that is typed in the game is recorded; pause before you \
                 type a password"
            }
        };
        let masks = match profile.masks.len() {
            0 => String::new(),
            1 => "; 1 area of the window is masked".into(),
            count => format!("; {count} areas of the window are masked"),
        };
        self.alerts.progress.note(&format!("{}: {chat}{masks}", profile.name));
    }

    fn records_audio(&self) -> bool {
        self.settings.game_audio && self.settings.consents_to_audio && !self.profile.mute
    }

    pub fn manifest(&self, desktop: &dyn Desktop, capture_method: &str) -> Result<Manifest> {
        let settings = self.settings;
        Ok(Manifest {
            id: uuid::Uuid::new_v4().to_string(),
            game: self.profile.name.clone(),
            game_build: self.profile.build.clone(),
            tester: settings.tester.clone(),
            task: settings.task.clone(),
            consent_version: settings.consent_version.clone(),
            keyboard_layout: desktop.keyboard_layout()?,
            sensitivity: None,
            devices: desktop.devices()?,
            backend: desktop.capabilities().backend.name().into(),
            capture: Some(capture_method.into()),
            raw_motion: desktop.capabilities().raw_motion,
            mouse_batch_ms: desktop.mouse_batch_ms(),
            encoder: self.encoder.name().into(),
            audio: self.records_audio(),
            fps: settings.fps,
            size: settings.size,
            start_ns: clock::now_ns(),
            start_unix_ns: clock::unix_ns(),
            recorder_version: env!("CARGO_PKG_VERSION").into(),
            stepped: false,
            state_slots: Vec::new(),
            chats: self.profile.chats.clone(),
            masks: self.profile.masks.clone(),
            played_by_model: self.feed.is_some(),
        })
    }
}

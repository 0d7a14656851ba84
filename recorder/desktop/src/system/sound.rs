//! Plays short tunes that tell a tester, whose eyes are on the game, that something has changed.

use std::f32::consts::{PI, TAU};

const SAMPLE_RATE: u32 = 22_050;
const NOTE_SAMPLES: u32 = SAMPLE_RATE / 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tune {
    Started,
    Stopped,
    Marked,
    Discarded,
    Trouble,
}

impl Tune {
    fn notes_hz(self) -> &'static [f32] {
        match self {
            Self::Started => &[523.0, 784.0],
            Self::Stopped => &[784.0, 523.0],
            Self::Marked => &[1047.0],
            Self::Discarded => &[784.0, 659.0, 523.0, 392.0],
            Self::Trouble => &[262.0, 0.0, 262.0, 0.0, 262.0],
        }
    }

    /// Renders the tune as a 16-bit mono WAV file.
    fn wav(self) -> Vec<u8> {
        let sample = |hz: f32, index: u32| {
            let swell = (PI * index as f32 / NOTE_SAMPLES as f32).sin();
            (9000.0 * swell * (TAU * hz * index as f32 / SAMPLE_RATE as f32).sin()) as i16
        };
        let notes = self.notes_hz().iter();
        let samples = notes.flat_map(|&hz| (0..NOTE_SAMPLES).map(move |index| sample(hz, index)));
        let data: Vec<u8> = samples.flat_map(i16::to_le_bytes).collect();
        let [length, data_length] =
            [36 + data.len() as u32, data.len() as u32].map(u32::to_le_bytes);
        // The format chunk gives its own length, PCM with one channel, the samples and the bytes
        // in a second, and a sample's size as 2 bytes and as 16 bits.
        let format = [16, 0x1_0001, SAMPLE_RATE, 2 * SAMPLE_RATE, 0x10_0002].map(u32::to_le_bytes);
        [b"RIFF", &length[..], b"WAVEfmt ", &format.concat(), b"data", &data_length, &data].concat()
    }
}

/// Plays `tune` to its end, or else shows `message`. Returns false if neither could be done.
#[cfg(unix)]
pub fn announce(tune: Tune, message: &str) -> bool {
    use std::{
        ffi::OsStr,
        process::{Command, Stdio},
    };
    let run = |program: &str, arguments: &[&OsStr]| {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command.status().is_ok_and(|status| status.success())
    };
    let file = tempfile::Builder::new().suffix(".wav").tempfile();
    let played = file.is_ok_and(|file| {
        let players = ["paplay", "pw-play", "aplay", "afplay"];
        std::fs::write(&file, tune.wav()).is_ok()
            && players.iter().any(|player| run(player, &[file.path().as_ref()]))
    });
    played || run("notify-send", &["--", "playtrace", message].map(OsStr::new))
}

/// Plays `tune` to its end. Returns false if there is nothing to play it on.
#[cfg(windows)]
pub fn announce(tune: Tune, _message: &str) -> bool {
    use windows::{
        Win32::Media::Audio::{PlaySoundW, SND_MEMORY, SND_NODEFAULT},
        core::PCWSTR,
    };
    let wav = tune.wav();
    // SAFETY: with SND_MEMORY the pointer is to a WAV file, and the call returns when it has played.
    unsafe { PlaySoundW(PCWSTR(wav.as_ptr().cast()), None, SND_MEMORY | SND_NODEFAULT).as_bool() }
}

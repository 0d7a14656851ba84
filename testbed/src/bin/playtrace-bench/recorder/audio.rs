//! Records real Doom beside another program's tone, and measures its sound against its picture.

use std::{
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use playtrace_desktop::{Injector, clock};
use playtrace_media::{AudioTrack, VideoReader};
use playtrace_schemas::{
    MILLISECOND_NS, SECOND_NS, Size,
    audio::{SAMPLE_RATE, sample_at, sample_ns},
    document::Document,
    recording::{self, Manifest},
    seconds,
};
use playtrace_testbed::{
    ChildGuard, Doom, SoundServer, SoundSystem, decode_audio, loudness, start_recorder, tone_level,
};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::support::{median, playtrace_executable};

const TONE_HZ: f64 = 3000.0;
/// The pistol's sound has died away well within this time.
const SHOT_INTERVAL: Duration = Duration::from_millis(2500);
/// A frame is dated when it is captured, so a high rate dates the flash more closely.
const FPS: &str = "60";
const KILLS: usize = 20;
const AUDIBLE: f32 = 0.02;

pub fn run(system: SoundSystem, minutes: u64) -> Result<()> {
    let server = SoundServer::start(system)?;
    let tone = format!("sine=f={TONE_HZ},volume=4");
    let _others = [server.play(&tone, "speakers")?, server.play(&tone, "room")?];
    let game = Doom::start_with_sound(&server)?;
    let scratch = tempfile::tempdir()?;
    fs_err::write(scratch.path().join("playtrace.toml"), "game_audio = true\nsounds = false")?;
    let record = |name: &str| {
        let mut command = Command::new(playtrace_executable()?);
        server.connect(&mut command).env("DISPLAY", &game.display.name).current_dir(&scratch);
        command.args(["record", "--window", "doom", "--audio", "--fps", FPS]).stdout(Stdio::null());
        start_recorder(command.stderr(Stdio::null()), &scratch.path().join(name))
    };

    let recorder = record("long")?;
    let shots_ns =
        shoot(&mut *game.display.connect()?.injector()?, Duration::from_secs(60 * minutes))?;
    drop(recorder);
    report_sync(&scratch.path().join("long"), &shots_ns)?;

    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut lost = Vec::new();
    for trial in 0..KILLS {
        let recorder = record(&trial.to_string())?;
        sleep(Duration::from_millis(random.random_range(1500..4000)));
        lost.push(kill(recorder, &scratch.path().join(trial.to_string()))?);
    }
    let max = lost.iter().copied().fold(0.0, f64::max);
    println!(
        "{KILLS} kills: {:.2} s of sound lost at the median, and {max:.2} s at most",
        median(lost)
    );
    Ok(())
}

/// Fires the pistol at intervals, and returns when each shot was asked for.
fn shoot(input: &mut dyn Injector, duration: Duration) -> Result<Vec<i64>> {
    let mut tap = |code: &str| {
        input.key(code, true)?;
        sleep(Duration::from_millis(80));
        input.key(code, false)
    };
    let began = Instant::now();
    let mut shots_ns = Vec::new();
    while began.elapsed() < duration {
        sleep(SHOT_INTERVAL);
        if shots_ns.len() % 100 == 99 {
            "IDFA".chars().try_for_each(|letter| tap(&format!("Key{letter}")))?;
            sleep(2 * SHOT_INTERVAL);
        }
        shots_ns.push(clock::now_ns());
        tap("ControlRight")?;
    }
    sleep(SHOT_INTERVAL);
    Ok(shots_ns)
}

fn report_sync(folder: &Path, shots_ns: &[i64]) -> Result<()> {
    let start_ns = Manifest::read(folder)?.start_ns;
    let rises = find_rises(folder)?;
    let mut track = AudioTrack::open(&recording::audio_segments(folder)?);
    let mut offsets = Vec::new();
    let mut tone: f64 = 0.0;
    let mut noise: f32 = 0.0;
    for asked_ns in shots_ns.iter().map(|t_ns| t_ns - start_ns) {
        let quiet = track.read(sample_at(asked_ns - SECOND_NS / 2), SAMPLE_RATE as usize / 2)?;
        tone = tone.max(tone_level(&quiet, TONE_HZ));
        noise = noise.max(loudness(&quiet));
        let shot = track.read(sample_at(asked_ns), SAMPLE_RATE as usize)?;
        let onset = shot.iter().position(|[left, _]| left.abs() > AUDIBLE);
        // The room's own lights flicker too, but by less than the muzzle flash.
        let after_shot =
            rises.iter().filter(|(t_ns, _)| (asked_ns..asked_ns + SECOND_NS / 2).contains(t_ns));
        let flash_ns = after_shot.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(t_ns, _)| t_ns);
        let offset =
            |(onset, flash_ns): (usize, &i64)| asked_ns + sample_ns(onset as i64) - flash_ns;
        offsets.extend(
            onset
                .zip(flash_ns)
                .map(|found| (asked_ns, offset(found) as f64 / MILLISECOND_NS as f64)),
        );
    }
    println!("{} of {} shots were both seen and heard", offsets.len(), shots_ns.len());
    println!(
        "between shots, the other program's tone of 0.5 is at most {tone:.1e}, and any sample {noise:.1e}"
    );
    ensure!(!offsets.is_empty(), "there is nothing to measure");
    println!("minutes  shots  sound after picture, ms: median     5%    95%");
    let period = |(t_ns, _): &(i64, f64)| 5 * (t_ns / (300 * SECOND_NS));
    for own in offsets.chunk_by(|a, b| period(a) == period(b)) {
        let mut ms: Vec<f64> = own.iter().map(|(_, ms)| *ms).collect();
        ms.sort_by(f64::total_cmp);
        let [middle, low, high] = [50, 5, 95].map(|percent| ms[ms.len() * percent / 100]);
        println!(
            "{:>4}-{:<3}{:>6}{middle:>33.1}{low:>7.1}{high:>7.1}",
            period(&own[0]),
            period(&own[0]) + 5,
            ms.len()
        );
    }
    Ok(())
}

/// Returns the time of each frame that is brighter than the one before, and by how much.
fn find_rises(folder: &Path) -> Result<Vec<(i64, f64)>> {
    const MIN_RISE: f64 = 3.0;
    let mut rises = Vec::new();
    let mut before = f64::MAX;
    for segment in recording::video_segments(folder)? {
        let mut video = VideoReader::open(&segment)?;
        while let Some(time_ns) = video.advance()? {
            let picture = video.picture(Size::new(32, 20))?;
            let brightness =
                picture.luma().iter().map(|&luma| f64::from(luma)).sum::<f64>() / 640.0;
            rises.extend(Some((time_ns, brightness - before)).filter(|(_, rise)| *rise > MIN_RISE));
            before = brightness;
        }
    }
    Ok(rises)
}

/// Returns the seconds from the end of the stored sound to the kill.
fn kill(mut recorder: ChildGuard, folder: &Path) -> Result<f64> {
    recorder.0.kill()?;
    let killed_ns = clock::now_ns();
    recorder.0.wait()?;
    let segment = recording::audio_segment(folder, 0);
    let reader = playtrace_media::AudioReader::open(&segment)?.context("no sound was stored")?;
    let end = reader.first_position()?.context("no sound was stored")?
        + decode_audio(&segment)?.len() as i64;
    Ok(seconds(killed_ns - Manifest::read(folder)?.start_ns - sample_ns(end)))
}

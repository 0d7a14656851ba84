//! Measures the recorder's picture quality at each size, against one fixed ceiling of the bit rate.

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use playtrace_desktop::{Grab, Target};
use playtrace_media::{Encoder, Picture, Scaler, VideoReader, VideoWriter, max_bits_per_second};
use playtrace_schemas::{MILLISECOND_NS, Rate, Size};
use playtrace_testbed::Minetest;

const FULL_HD: Size = Size::new(1920, 1080);
const SIZES: [Size; 3] = [Size::new(640, 360), Size::new(1280, 720), FULL_HD];
const SECONDS: usize = 8;
const FIXED_CEILING: &str = "-maxrate 4300k -bufsize 4300k";
/// Software rendering gives a few frames a second, so the player walks as far in each as at 60 fps.
const SLOW_MOTION: &str = "movement_speed_walk = 0.5\n";
/// The camera turns by 60 degrees a second.
const COUNTS_PER_FRAME: i16 = 5;

pub fn run() -> Result<()> {
    let footage = film()?;
    let scratch = tempfile::tempdir()?;
    println!("video        ceiling  Mbit/s  luma PSNR dB   at 4.3 Mbit/s: Mbit/s  luma PSNR dB");
    for (index, fps) in [(0, 30), (1, 30), (2, 30), (2, 60)] {
        let pictures = Vec::from_iter(
            footage.iter().step_by(60 / usize::from(fps)).map(|sizes| &sizes[index]),
        );
        let (size, rate) = (SIZES[index], Rate::hz(fps));
        let [ours, fixed] =
            ["ours", "fixed"].map(|name| scratch.path().join(format!("{name}-{index}-{fps}.mkv")));
        let mut writer = VideoWriter::for_recording(&ours, size, rate, Encoder::Software)?;
        for (frame, picture) in (0..).zip(&pictures) {
            writer.write(picture, rate.start_ns(frame) / MILLISECOND_NS, false)?;
        }
        writer.finish()?;
        encode_with_fixed_ceiling(&pictures, rate, &fixed)?;
        let ceiling = max_bits_per_second(size, rate) as f64 / 1e6;
        let [megabits, psnr] = measure(&ours, &pictures)?;
        let [fixed_megabits, fixed_psnr] = measure(&fixed, &pictures)?;
        let name = format!("{}p{fps}", size.height);
        println!(
            "{name:<12}{ceiling:>8.1}{megabits:>8.1}{psnr:>14.1}{fixed_megabits:>24.1}{fixed_psnr:>14.1}"
        );
    }
    Ok(())
}

/// Films a player who walks and turns in Minetest, and returns each frame at each size.
fn film() -> Result<Vec<[Picture; 3]>> {
    eprintln!("filming Minetest at {FULL_HD}");
    let game = Minetest::start_with(FULL_HD, SLOW_MOTION)?;
    let desktop = game.display.connect()?;
    let mut input = desktop.injector()?;
    let mut camera = desktop.frames(Target { area: None, focus: None })?;
    let mut scaler = Scaler::default();
    let mut footage: Vec<[Picture; 3]> = Vec::new();
    input.key("KeyW", true)?;
    while footage.len() < 60 * SECONDS {
        sleep(Duration::from_millis(20));
        let Grab::Frame(frame) = camera.grab()? else { continue };
        let pictures = SIZES.map(|size| scaler.convert_bgra(frame.bgra, frame.size, size));
        if footage.last() != Some(&pictures) {
            footage.push(pictures);
            input.motion(COUNTS_PER_FRAME, 0)?;
        }
    }
    Ok(footage)
}

/// Encodes with the recorder's own settings of libx264, apart from the ceiling.
fn encode_with_fixed_ceiling(pictures: &[&Picture], rate: Rate, out: &Path) -> Result<()> {
    let arguments = format!(
        "-v error -f rawvideo -pix_fmt yuv420p -s {} -r {rate} -i - -c:v libx264 -preset ultrafast \
         -tune zerolatency -crf 23 -threads 1 -g {} {FIXED_CEILING}",
        pictures[0].size(),
        4 * rate.per_second()
    );
    let mut ffmpeg =
        Command::new("ffmpeg").args(arguments.split(' ')).arg(out).stdin(Stdio::piped()).spawn()?;
    let mut stdin = ffmpeg.stdin.take().context("stdin is piped")?;
    pictures
        .iter()
        .flat_map(|picture| picture.planes())
        .try_for_each(|(plane, _)| stdin.write_all(plane))?;
    drop(stdin);
    ensure!(ffmpeg.wait()?.success(), "ffmpeg failed");
    Ok(())
}

/// Returns a video's megabits a second, and its luma PSNR.
fn measure(path: &Path, originals: &[&Picture]) -> Result<[f64; 2]> {
    let mut video = VideoReader::open(path)?;
    let mut error = 0;
    for original in originals {
        video.advance()?.context("a frame is missing")?;
        let picture = video.picture(original.size())?;
        let pairs = picture.luma().iter().zip(original.luma());
        error += pairs.map(|(a, b)| u64::from(a.abs_diff(*b)).pow(2)).sum::<u64>();
    }
    let pixels = (originals.len() * originals[0].size().pixels()) as f64;
    let megabits = fs_err::metadata(path)?.len() as f64 * 8.0 / 1e6;
    Ok([megabits / SECONDS as f64, 10.0 * (255f64.powi(2) * pixels / error as f64).log10()])
}

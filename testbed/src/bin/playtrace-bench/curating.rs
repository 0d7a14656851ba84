//! Curation's time against a bare transcode, its picture quality, and how it scales.

use std::{
    io::Read,
    path::Path,
    process::{Command, Stdio},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::corpus::Manifest;
use playtrace_testbed::{Film, sample};

use crate::{
    RUNS,
    endurance::megabytes,
    footage::{Footage, Master, ffmpeg},
    median, playtrace_executable,
};

/// It keeps 20 frames a second as we do, so that it encodes no more of them.
const TRANSCODE: &str =
    "-vf fps=20,scale=224:224 -an -c:v libx264 -preset veryfast -crf 18 -g 16 -bf 0";

pub struct Cost {
    seconds: f64,
    megabytes: f64,
}

pub fn curate(input: &Path, out: &Path, options: &str) -> Result<Cost> {
    let mut command = Command::new(playtrace_executable()?);
    command.arg("curate").arg(input).arg("--out").arg(out).args(options.split_whitespace());
    let (started, mut peak) = (Instant::now(), 0.0);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    while child.try_wait()?.is_none() {
        peak = megabytes(child.id(), "VmHWM:").unwrap_or(peak);
        thread::sleep(Duration::from_millis(4));
    }
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok(Cost { seconds: started.elapsed().as_secs_f64(), megabytes: peak })
}

pub fn against_ffmpeg(films: &[Film]) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (at, masters) = (|name: &str| scratch.path().join(name), masters(films, scratch.path())?);
    // Only VPT's frames pair with ours by number, as PSNR needs.
    let mut sets = vec![
        ("our recordings", Footage::as_recorded(films, &at("own"))?, false),
        ("as VPT", Footage::as_vpt(&masters, &at("vpt"))?, true),
        ("one, as OWL", masters[0].as_owl(&at("owl"), "1280:720", 1)?, false),
    ];
    if let Ok(folder) = sample("vpt/with-video") {
        let files = fs_err::read_dir(&folder)?.flatten().map(|file| file.path());
        let videos =
            files.filter(|path| path.extension().is_some_and(|end| end == "mp4")).collect();
        sets.push(("VPT's sample", Footage { folder, videos }, true));
    }
    println!("seconds          playtrace  ffmpeg  ratio  rerun    MB  ffmpeg's  PSNR  ffmpeg's");
    for (name, footage, pairs_by_number) in sets {
        // In turns, so that a change in the machine's speed falls on all alike.
        let (mut runs, corpus) = ([const { Vec::new() }; 4], at("corpus"));
        for _ in 0..RUNS {
            drop(fs_err::remove_dir_all(&corpus));
            let [first, again] =
                [(); 2].map(|()| curate(&footage.folder, &corpus, "--infer-modes"));
            let [serial, parallel] =
                [false, true].map(|at_once| transcode(&footage, scratch.path(), at_once));
            let times = [first?.seconds, again?.seconds, serial?, parallel?];
            runs.iter_mut().zip(times).for_each(|(runs, seconds)| runs.push(seconds));
        }
        let ([ours, rerun, serial, parallel], mut entries) =
            (runs.map(median), Manifest::open(&corpus)?.recordings);
        entries.sort_by(|a, b| a.source.cmp(&b.source));
        let our_videos: Vec<_> = entries
            .iter()
            .flat_map(|entry| &entry.video)
            .map(|file| corpus.join(&file.path))
            .collect();
        let their_videos: Vec<_> =
            (0..footage.videos.len()).map(|number| at(&format!("{number}.mp4"))).collect();
        let theirs = serial.min(parallel);
        print!(
            "{name:<17}{ours:>9.2}{theirs:>8.2}{:>7.2}{:>6.1}%",
            ours / theirs,
            100.0 * rerun / ours
        );
        for videos in [&our_videos, &their_videos] {
            let bytes: u64 = videos.iter().flat_map(fs_err::metadata).map(|file| file.len()).sum();
            print!("{:>8.1}", bytes as f64 / 1e6);
        }
        for videos in [&our_videos, &their_videos].into_iter().filter(|_| pairs_by_number) {
            let each = footage.videos.iter().zip(videos).map(|(source, video)| psnr(source, video));
            print!("{:>8.2}", each.sum::<Result<f64>>()? / videos.len() as f64);
        }
        println!();
    }
    Ok(())
}

pub fn at_ten_times(films: &[Film]) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (at, masters) = (|name: &str| scratch.path().join(name), masters(films, scratch.path())?);
    let many = Footage::as_vpt(&masters, &at("many-1"))?;
    many.multiplied(10, &at("many-10"))?;
    for times in [1, 10] {
        masters[0].as_owl(&at(&format!("long-{times}")), "640:360", 4 * times)?;
    }
    println!("                minutes  seconds  peak MB");
    for name in ["many-1", "many-10", "long-1", "long-10"] {
        let corpus = at(&format!("{name}-corpus"));
        let Cost { seconds, megabytes } = curate(&at(name), &corpus, "--infer-modes")?;
        let minutes = Manifest::open(&corpus)?.stats.steps as f64 / 20.0 / 60.0;
        println!("{name:<14}{minutes:>9.1}{seconds:>9.1}{megabytes:>9.0}");
    }
    Ok(())
}

fn masters(films: &[Film], scratch: &Path) -> Result<Vec<Master>> {
    films
        .iter()
        .zip(0..)
        .map(|(film, number)| Master::of(film, &scratch.join(format!("master{number}"))))
        .collect()
}

/// One file after another on all cores, or one file on each core.
fn transcode(footage: &Footage, out: &Path, at_once: bool) -> Result<f64> {
    let (queue, started) = (Mutex::new(footage.videos.iter().enumerate()), Instant::now());
    let next = || queue.lock().ok()?.next();
    let work = || {
        std::iter::from_fn(next).try_for_each(|(number, video)| {
            ffmpeg(video, TRANSCODE, &out.join(format!("{number}.mp4")))
        })
    };
    let count = if at_once { thread::available_parallelism()?.get() } else { 1 };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().ok().context("a worker panicked")?)
    })?;
    Ok(started.elapsed().as_secs_f64())
}

/// In RGB, against the source as ffmpeg stretches it.
fn psnr(source: &Path, video: &Path) -> Result<f64> {
    let decode = |path: &Path| -> Result<Vec<u8>> {
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.args(["-nostdin", "-v", "error", "-i"]).arg(path);
        ffmpeg.args(
            "-vf scale=224:224,format=yuv420p,scale=flags=accurate_rnd,format=rgb24 -f rawvideo -"
                .split(' '),
        );
        let (mut child, mut rgb) = (ffmpeg.stdout(Stdio::piped()).spawn()?, Vec::new());
        child.stdout.take().context("it was piped")?.read_to_end(&mut rgb)?;
        ensure!(child.wait()?.success(), "ffmpeg failed on {}", path.display());
        Ok(rgb)
    };
    let (ideal, real) = (decode(source)?, decode(video)?);
    let error: u64 = ideal.iter().zip(&real).map(|(a, b)| u64::from(a.abs_diff(*b)).pow(2)).sum();
    Ok(10.0 * (255.0 * 255.0 * ideal.len().min(real.len()) as f64 / error as f64).log10())
}

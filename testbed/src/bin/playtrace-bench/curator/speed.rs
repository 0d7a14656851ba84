//! Compares curation's time and picture quality with a bare transcode's, and measures its scaling.

use std::{path::Path, sync::Mutex, thread, time::Instant};

use anyhow::Result;
use playtrace_schemas::corpus::Manifest;
use playtrace_testbed::{Film, sample};

use super::footage::{Cost, Footage, Original, curate, ffmpeg};
use crate::support::{RUNS, median};

/// The transcode keeps 20 frames a second, as curation does, so that it encodes no more of them.
const TRANSCODE: &str =
    "-vf fps=20,scale=224:224 -an -c:v libx264 -preset veryfast -crf 18 -g 16 -bf 0";

pub fn against_ffmpeg(films: &[Film]) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let path_of = |name: &str| scratch.path().join(name);
    let originals = originals(films, scratch.path())?;
    // Only VPT's frames pair with ours by number, as PSNR needs.
    let mut sets = vec![
        ("our recordings", Footage::as_recorded(films, &path_of("own"))?, false),
        ("as VPT", Footage::as_vpt(&originals, &path_of("vpt"))?, true),
        ("one, as OWL", originals[0].as_owl(&path_of("owl"), "1280:720", 1)?, false),
    ];
    if let Ok(folder) = sample("vpt/with-video") {
        let files = fs_err::read_dir(&folder)?.flatten().map(|file| file.path());
        let videos =
            files.filter(|path| path.extension().is_some_and(|end| end == "mp4")).collect();
        sets.push(("VPT's sample", Footage { folder, videos }, true));
    }
    println!("seconds          playtrace  ffmpeg  ratio  rerun    MB  ffmpeg's  PSNR  ffmpeg's");
    for (name, footage, pairs_by_number) in sets {
        // The programs take turns, so that a change in the machine's speed falls on all.
        let mut runs = [const { Vec::new() }; 4];
        let corpus = path_of("corpus");
        for _ in 0..RUNS {
            drop(fs_err::remove_dir_all(&corpus));
            let [first, again] =
                [(); 2].map(|()| curate(&footage.folder, &corpus, "--infer-modes"));
            let [serial, parallel] =
                [false, true].map(|at_once| transcode(&footage, scratch.path(), at_once));
            let times = [first?.seconds, again?.seconds, serial?, parallel?];
            runs.iter_mut().zip(times).for_each(|(runs, seconds)| runs.push(seconds));
        }
        let [ours, rerun, serial, parallel] = runs.map(median);
        let mut entries = Manifest::open(&corpus)?.recordings;
        entries.sort_by(|a, b| a.source.cmp(&b.source));
        let files = entries.iter().flat_map(|entry| &entry.video);
        let our_videos: Vec<_> = files.map(|file| corpus.join(&file.path)).collect();
        let their_videos: Vec<_> =
            (0..footage.videos.len()).map(|number| path_of(&format!("{number}.mp4"))).collect();
        let theirs = serial.min(parallel);
        let rerun_percent = 100.0 * rerun / ours;
        print!("{name:<17}{ours:>9.2}{theirs:>8.2}{:>7.2}{rerun_percent:>6.1}%", ours / theirs);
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
    let path_of = |name: &str| scratch.path().join(name);
    let originals = originals(films, scratch.path())?;
    let many = Footage::as_vpt(&originals, &path_of("many-1"))?;
    many.duplicate(10, &path_of("many-10"))?;
    for times in [1, 10] {
        originals[0].as_owl(&path_of(&format!("long-{times}")), "640:360", 4 * times)?;
    }
    println!("                minutes  seconds  peak MB");
    for name in ["many-1", "many-10", "long-1", "long-10"] {
        let corpus = path_of(&format!("{name}-corpus"));
        let Cost { seconds, megabytes } = curate(&path_of(name), &corpus, "--infer-modes")?;
        let minutes = Manifest::open(&corpus)?.stats.steps as f64 / 20.0 / 60.0;
        println!("{name:<14}{minutes:>9.1}{seconds:>9.1}{megabytes:>9.0}");
    }
    Ok(())
}

fn originals(films: &[Film], scratch: &Path) -> Result<Vec<Original>> {
    let folders = (0..).map(|number| scratch.join(format!("original{number}")));
    films.iter().zip(folders).map(|(film, folder)| Original::from_film(film, &folder)).collect()
}

/// Times ffmpeg on one file after another with all cores, or `at_once` with one file on each core.
fn transcode(footage: &Footage, out: &Path, at_once: bool) -> Result<f64> {
    let queue = Mutex::new(footage.videos.iter().enumerate());
    let started = Instant::now();
    let next = || queue.lock().ok()?.next();
    let work = || {
        std::iter::from_fn(next).try_for_each(|(number, video)| {
            ffmpeg(video, TRANSCODE, &out.join(format!("{number}.mp4"))).map(drop)
        })
    };
    let count = if at_once { thread::available_parallelism()?.get() } else { 1 };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })?;
    Ok(started.elapsed().as_secs_f64())
}

/// The PSNR in RGB of a video, against its source as ffmpeg scales that.
fn psnr(source: &Path, video: &Path) -> Result<f64> {
    let to_rgb =
        "-vf scale=224:224,format=yuv420p,scale=flags=accurate_rnd,format=rgb24 -f rawvideo";
    let ideal = ffmpeg(source, to_rgb, "-".as_ref())?;
    let real = ffmpeg(video, to_rgb, "-".as_ref())?;
    let error: u64 = ideal.iter().zip(&real).map(|(a, b)| u64::from(a.abs_diff(*b)).pow(2)).sum();
    Ok(10.0 * (255.0 * 255.0 * ideal.len().min(real.len()) as f64 / error as f64).log10())
}

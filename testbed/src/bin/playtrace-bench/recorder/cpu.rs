//! Measures the CPU time for each frame: the program's own, and what it adds to the X server's.

use std::{thread::sleep, time::Duration};

use anyhow::{Context, Result};
use playtrace_testbed::ChildGuard;

use super::replay::{FPS, Replay, SIZE};
use crate::support::{RUNS, median};

const WARM_UP: Duration = Duration::from_secs(1);
/// This is one pass through the footage.
const MEASURED: Duration = Duration::from_secs(10);
/// A gaming mouse moves in every run, and only playtrace listens to it.
const MOUSE_HZ: i64 = 1000;
const TICK_MS: f64 = 10.0;

pub fn run(replay: &Replay) -> Result<()> {
    println!("CPU ms a frame  playtrace  ffmpeg  tuned  ratio  to tuned");
    let idle_ms =
        replay.with_mouse(MOUSE_HZ, || Ok(median((0..3).flat_map(|_| cost_ms(replay, None)))))?.0;
    let cases = [("720p to 360p", "--size 640x360", "-s 640x360"), ("720p", "", "")];
    for (name, ours, theirs) in cases {
        let ffmpeg = |tuning: &str| -> Result<ChildGuard> {
            let display = &replay.display.name;
            let arguments = format!(
                "-y -f x11grab -framerate {FPS} -video_size {SIZE} -i {display} {theirs} {tuning} \
                 -pix_fmt yuv420p -c:v libx264 -preset ultrafast ffmpeg.mp4"
            );
            Ok(ChildGuard(replay.command("ffmpeg", &arguments).spawn()?))
        };
        let tuned = || ffmpeg("-sws_flags fast_bilinear -threads 1");
        let programs: [&dyn Fn() -> Result<ChildGuard>; 3] =
            [&|| Ok(replay.record(ours)?.0), &|| ffmpeg(""), &tuned];
        // The programs take turns, so that a change in the machine's speed falls on all.
        let mut runs = [const { Vec::new() }; 3];
        for _ in 0..RUNS {
            for (start, costs) in programs.iter().zip(&mut runs) {
                let measure = || replay.with_mouse(MOUSE_HZ, || cost_ms(replay, Some(start()?)));
                costs.push(replay.showing(measure)?.0 - idle_ms);
            }
        }
        let [ours, plain, tuned] = runs.map(median);
        let ratios = format!("{:>7.2}{:>10.2}", ours / plain, ours / tuned);
        println!("{name:<16}{ours:>9.2}{plain:>8.2}{tuned:>7.2}{ratios}");
    }
    Ok(())
}

fn cost_ms(replay: &Replay, program: Option<ChildGuard>) -> Result<f64> {
    let pids: Vec<u32> =
        program.iter().map(|program| program.0.id()).chain([replay.display.pid()]).collect();
    let spent_ms = || pids.iter().map(|&pid| cpu_ms(pid)).sum::<Result<f64>>();
    sleep(WARM_UP);
    let before_ms = spent_ms()?;
    sleep(MEASURED);
    Ok((spent_ms()? - before_ms) / (MEASURED.as_secs_f64() * FPS.per_second() as f64))
}

/// The user and system time of all a process's threads.
fn cpu_ms(pid: u32) -> Result<f64> {
    let stat = fs_err::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit_once(") ").context("the process has no name")?.1.split(' ');
    fields.skip(11).take(2).map(|ticks| Ok(ticks.parse::<f64>()? * TICK_MS)).sum()
}

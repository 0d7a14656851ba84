//! Checks playtrace's own decoder against FFmpeg's.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::*;
use crate::{ChunkEncoder, ColourMatrix, Picture, VideoWriter};

const RATE: Rate = Rate::hz(20);
const FRAMES: i64 = 40;
const TAGS: &str = "-pix_fmt yuv420p -color_range tv -colorspace bt709 -color_primaries bt709 \
                    -color_trc bt709";

fn noise(seed: usize) -> usize {
    let mixed = (seed as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as usize
}

/// A scene that drifts by fractions of a pixel, with sharp edges, noise, a still part and cuts.
fn scene(size: Size, frame: usize) -> Picture {
    let time = frame as f32;
    let drift = [9.0 * (time / 4.0).sin(), 11.0 * (time / 5.0).cos()];
    let sample = |index: usize| {
        let [column, row] = [index / 3 % size.width as usize, index / 3 / size.width as usize];
        let zoom = 1.0 + time / 90.0;
        let [x, y] = [column as f32 * zoom + drift[0], row as f32 * zoom + drift[1]];
        let wave = (x / (3 + index % 3 + frame / 25) as f32).sin() * (y / 4.0).cos();
        match (column / 16, row / 16) {
            (2, 1) => (noise(index + frame) % (2 << (frame % 8))) as u8,
            (3.., 2..) => (3 * column + row * (index % 3)) as u8,
            (0, _) => (128.0 + 2000.0 * wave) as u8,
            _ => (128.0 + 100.0 * wave) as u8,
        }
    };
    Picture::from_rgb(&Vec::from_iter((0..size.pixels() * 3).map(sample)), size)
}

fn corpus_video(folder: &Path, size: Size, matrix: ColourMatrix) -> PathBuf {
    let path = folder.join(format!("{size}.mp4"));
    let mut encoder = ChunkEncoder::new(size, RATE, matrix).unwrap();
    for frame in 0..FRAMES as usize {
        encoder.write(&scene(size, frame), frame == 21).unwrap();
    }
    let mut writer = VideoWriter::for_chunks(&path, size, RATE, matrix).unwrap();
    writer.append(encoder.finish().unwrap(), 0).unwrap();
    writer.finish().unwrap();
    path
}

fn encoded_again(source: &Path, options: &str) -> PathBuf {
    let path = source.with_file_name("again.mp4");
    let mut command = Command::new("ffmpeg");
    command.args(["-v", "error", "-y", "-i"]).arg(source);
    command.args(TAGS.split_whitespace()).args(options.split_whitespace()).arg(&path);
    assert!(command.status().unwrap().success());
    path
}

fn open(path: &Path) -> CorpusReader {
    CorpusReader::new(VideoReader::open_unprobed(path).unwrap(), RATE)
}

/// Reads frames in order, again, backwards and across key frames. Returns whether playtrace's own
/// decoder took all of them.
fn assert_pixels_are_ffmpegs(path: &Path, size: Size) -> bool {
    let mut video = VideoReader::open(path).unwrap();
    let mut expected = Vec::new();
    while video.advance().unwrap().is_some() {
        expected.push(Scaler::default().rgb(&video.picture(video.size()).unwrap(), size));
    }
    let mut reader = open(path);
    let mut rgb = vec![0; size.pixels() * 3];
    for number in (0..FRAMES).chain([39, 3, 3, 18, 20, 22, 5, 38]) {
        assert!(reader.write_rgb(number, size, &mut rgb).unwrap());
        assert!(rgb == expected[number as usize], "frame {number} differs at {size}");
    }
    let took_all = reader.own_decoder.is_some();
    assert!(!reader.write_rgb(FRAMES, size, &mut rgb).unwrap());
    took_all
}

/// If this fails after a change to the corpus's encoder, the loader has lost much of its speed.
#[test]
fn the_own_decoder_takes_what_a_corpus_stores_and_gives_ffmpegs_pixels() {
    let folder = tempfile::tempdir().unwrap();
    let sizes = [Size::new(96, 64), Size::new(70, 46), Size::new(16, 16)];
    for (size, matrix) in
        sizes.into_iter().zip([ColourMatrix::Bt709, ColourMatrix::Bt601].repeat(2))
    {
        let path = corpus_video(folder.path(), size, matrix);
        for size in [size, Size::new(32, 32)] {
            assert_eq!(assert_pixels_are_ffmpegs(&path, size), is_x86_feature_detected!("avx2"));
        }
    }
}

#[test]
fn every_quantiser_gives_ffmpegs_pixels_and_other_tools_are_left_to_ffmpeg() {
    let folder = tempfile::tempdir().unwrap();
    let size = Size::new(96, 64);
    let source = corpus_video(folder.path(), size, ColourMatrix::Bt709);
    for (parameters, is_taken) in [
        ("qp=1:subme=1", true),
        ("crf=12:subme=4:me=umh:aq-mode=1:aq-strength=3:chroma-qp-offset=5", true),
        ("crf=40:subme=4:aq-mode=1:aq-strength=3", true),
        ("deblock=0", false),
        ("cabac=1", false),
        ("slices=2", false),
        // The key frame is taken, and FFmpeg goes on from the frame after it.
        ("partitions=p8x8,i4x4", false),
    ] {
        let path = encoded_again(&source, &format!("-preset ultrafast -x264-params {parameters}"));
        let took_all = assert_pixels_are_ffmpegs(&path, size);
        assert_eq!(took_all, is_taken && is_x86_feature_detected!("avx2"), "{parameters}");
    }
}

#[test]
fn damage_causes_no_panic_and_is_noticed_wherever_ffmpeg_notices_it() {
    let folder = tempfile::tempdir().unwrap();
    let size = Size::new(70, 46);
    let path = corpus_video(folder.path(), size, ColourMatrix::Bt709);
    let sound = fs::read(&path).unwrap();
    let find = |name: &[u8]| memchr::memmem::rfind(&sound, name).unwrap();
    let frames = find(b"mdat") + 4..find(b"moov") - 4;
    let mut rgb = vec![0; size.pixels() * 3];
    let mut noticed = 0;
    for trial in 0..60 {
        let mut damaged = sound.clone();
        damaged[frames.start + noise(trial) % frames.len()] ^= 1 + noise(!trial) as u8 % 255;
        fs::write(&path, damaged).unwrap();
        let readers = [open(&path), CorpusReader { own_decoder: None, ..open(&path) }];
        let [ours, ffmpegs] = readers.map(|mut reader| {
            (0..FRAMES).position(|number| !reader.write_rgb(number, size, &mut rgb).unwrap())
        });
        assert_eq!(ours, ffmpegs, "trial {trial}");
        noticed += usize::from(ours.is_some());
    }
    assert!(noticed > 10, "{noticed}");
}

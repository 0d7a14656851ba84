//! Takes a clip's pictures from the corpus's own video, when the source cannot be used.

use std::sync::Arc;

use anyhow::{Result, ensure};
use playtrace_media::{Picture, VideoReader};
use playtrace_schemas::{
    Rate, Size,
    corpus::{LiveFile, read_rows},
};
use playtrace_storage::{Location, RemoteFile};
use serde::Deserialize;

use super::{excerpt::Excerpt, render::Footage, types::PictureOrigin};
use crate::{episodes, timeline::Signals};

/// A corpus's small pictures are enlarged to this height, so that the overlay can be read.
const MIN_HEIGHT: u32 = 480;
const SIZE_WITHOUT_VIDEO: Size = Size::new(640, 360);

pub struct CorpusFootage {
    video: Option<CorpusVideo>,
    first_frame: i64,
    size: Size,
    rate: Rate,
}

struct CorpusVideo {
    reader: VideoReader,
    /// A file in a bucket keeps the reason why a read failed, which FFmpeg does not pass on.
    remote: Option<Arc<RemoteFile>>,
    name: String,
}

impl CorpusFootage {
    pub fn open(location: &Location, excerpt: &Excerpt) -> Result<Self> {
        let entry = excerpt.entry;
        let first_frame = i64::from(excerpt.first_row);
        let Some(file) = &entry.video else {
            return Ok(Self {
                video: None,
                first_frame,
                size: SIZE_WITHOUT_VIDEO,
                rate: entry.rate,
            });
        };
        let mut video = CorpusVideo::open(location, file)?;
        video.reader.seek_frame(first_frame, entry.rate)?;
        // The corpus stretches every picture to one size, which is undone where it is known how.
        let shape = window_size(location, excerpt)?.unwrap_or(entry.size);
        let height = entry.size.height.max(MIN_HEIGHT);
        let width = u64::from(height) * u64::from(shape.width) / u64::from(shape.height.max(1));
        let size = Size::new(width.try_into().unwrap_or(u32::MAX), height).encodable();
        Ok(Self { video: Some(video), first_frame, size, rate: entry.rate })
    }
}

impl Footage for CorpusFootage {
    fn origin(&self) -> PictureOrigin {
        if self.video.is_some() { PictureOrigin::Corpus } else { PictureOrigin::None }
    }

    fn size(&self) -> Size {
        self.size
    }

    fn rate(&self) -> Rate {
        self.rate
    }

    fn picture(&mut self, index: usize, _: i64) -> Result<Option<Picture>> {
        let Some(CorpusVideo { reader, remote, name }) = &mut self.video else { return Ok(None) };
        let number = self.first_frame + index as i64;
        let exists = reader.advance_to_frame(number, self.rate);
        if let Some(cause) = remote.as_ref().and_then(|remote| remote.take_error()) {
            return Err(cause);
        }
        ensure!(exists?, "{name} lacks frame {number}; curate its recording again");
        reader.picture(self.size).map(Some)
    }
}

impl CorpusVideo {
    fn open(location: &Location, file: &LiveFile) -> Result<Self> {
        let path = file.path_in(&location.name())?;
        let remote = episodes::streamed(location, file)?;
        let reader = match &remote {
            Some(remote) => VideoReader::from_reader(remote.reader(), &path)
                .map_err(|cause| remote.take_error().unwrap_or(cause))?,
            None => VideoReader::open_unprobed(&file.found_in(&location.name())?)?,
        };
        Ok(Self { reader, remote, name: path.display().to_string() })
    }
}

/// Returns the size of the game's window at the excerpt's start, if the evidence has it.
fn window_size(location: &Location, excerpt: &Excerpt) -> Result<Option<Size>> {
    #[derive(Deserialize)]
    struct Row {
        signals: Signals,
    }
    let Some(evidence) = &excerpt.entry.evidence else { return Ok(None) };
    let row = excerpt.first_row as usize;
    let mut size = None;
    read_rows(
        &location.verified(evidence)?,
        Some(&["signals"]),
        Some(row..row + 1),
        |row: Row| {
            let sides = row.signals.window_width.zip(row.signals.window_height);
            size = sides.map(|(width, height)| Size::new(width, height));
            Ok(())
        },
    )?;
    Ok(size)
}

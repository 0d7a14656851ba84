//! Encodes one clip from its footage, and writes its two files.

use std::path::Path;

use anyhow::Result;
use playtrace_media::{Picture, VideoWriter};
use playtrace_schemas::{Rate, Size, audio::first_sample_of_step, seconds};
use playtrace_storage::Location;

use super::{
    excerpt::Excerpt,
    output::Draft,
    overlay::Overlay,
    soundtrack::Soundtrack,
    text,
    types::{PictureOrigin, WrittenClip},
};

/// The pictures of one excerpt.
pub trait Footage {
    fn origin(&self) -> PictureOrigin;

    fn size(&self) -> Size;

    fn rate(&self) -> Rate;

    /// Returns the picture at `offset_ns` after the clip's start, which is within the shown step
    /// with this `index`. It is called once for each frame, in order. `None` stands for black.
    fn picture(&mut self, index: usize, offset_ns: i64) -> Result<Option<Picture>>;
}

pub fn write(
    location: &Location,
    excerpt: &Excerpt,
    footage: &mut dyn Footage,
    fallback_reason: Option<String>,
    folder: &Path,
) -> Result<WrittenClip> {
    let size = footage.size();
    let rate = footage.rate();
    let frames = rate.tick_after(excerpt.duration_ns() - 1);
    let draft = Draft::create(folder)?;
    let mut soundtrack = Soundtrack::open(location, excerpt)?;
    let mut writer =
        VideoWriter::for_clip(&draft.video(), size, rate, frames, soundtrack.is_some())?;
    let overlay = Overlay::new(excerpt, size);
    for frame in 0..frames {
        let offset_ns = rate.start_ns(frame);
        let index = excerpt.index_at(offset_ns);
        let picture = match excerpt.steps[index] {
            Some(_) => footage.picture(index, offset_ns)?,
            None => None,
        };
        let mut rgb = picture.map_or_else(|| vec![0; 3 * size.pixels()], |own| own.to_rgb());
        overlay.draw(&mut rgb, offset_ns);
        writer.write(&Picture::from_rgb(&rgb, size), frame, false)?;
        if let Some(soundtrack) = &mut soundtrack {
            let end = first_sample_of_step(frame as usize + 1, rate);
            writer.write_audio(&soundtrack.next_until(end)?)?;
        }
    }
    writer.finish()?;

    let pictures_from = footage.origin();
    let pictures = text::describe_pictures(pictures_from, size, rate, fallback_reason.as_deref());
    let (video, text) = draft.publish(&excerpt.name(), &text::describe(excerpt, &pictures))?;
    Ok(WrittenClip {
        video,
        text,
        episode_id: excerpt.episode.episode_id.clone(),
        step: excerpt.first().step,
        steps: excerpt.steps.len() as u32,
        mark_step: excerpt.mark.map(|_| excerpt.subject().step),
        seconds: seconds(rate.start_ns(frames)),
        width: size.width,
        height: size.height,
        rate,
        has_audio: soundtrack.is_some(),
        pictures_from,
        fallback_reason,
    })
}

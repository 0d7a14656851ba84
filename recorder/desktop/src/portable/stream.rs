//! Frames of a screen that is shared on Wayland. PipeWire sends one whenever the screen changes.

use std::{
    io::Cursor,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use anyhow::{Context, Result, anyhow};
use pipewire::{
    channel,
    context::ContextRc,
    main_loop::MainLoopRc,
    properties::properties,
    spa::{
        buffer::ChunkFlags,
        param::{
            ParamType,
            format::{FormatProperties, MediaSubtype, MediaType},
            video::{VideoFormat, VideoInfoRaw},
        },
        pod::{self, Pod, serialize::PodSerializer},
        utils::{Direction, SpaTypes},
    },
    stream::{StreamFlags, StreamRc, StreamState},
};
use playtrace_schemas::Size;

use super::portal::{Cast, Session};
use crate::{Frame, FrameSource, Grab, clock};

pub struct Stream {
    session: Session,
    inbox: Arc<Mutex<Inbox>>,
    stop: channel::Sender<()>,
    shown: Option<(Size, Vec<u8>)>,
}

/// What PipeWire's thread has left for the capture thread.
#[derive(Default)]
struct Inbox {
    frame: Option<(Size, Vec<u8>)>,
    /// Why no more frames will come.
    end: Option<Result<()>>,
}

impl Stream {
    /// The desktop asks the tester which screen to share.
    pub fn open() -> Result<Self> {
        let (session, cast) = Session::start(zbus::blocking::Connection::session()?)?;
        let inbox = Arc::<Mutex<Inbox>>::default();
        let (stop, stopped) = channel::channel();
        let theirs = inbox.clone();
        thread::spawn(move || {
            let outcome = receive(cast, &theirs, stopped);
            lock(&theirs).end.get_or_insert(outcome);
        });
        Ok(Self { session, inbox, stop, shown: None })
    }
}

impl FrameSource for Stream {
    fn method(&self) -> &'static str {
        "screencast"
    }

    fn grab(&mut self) -> Result<Grab<'_>> {
        let Inbox { frame, end } = std::mem::take(&mut *lock(&self.inbox));
        if self.session.is_closed() {
            return Ok(Grab::Closed);
        } else if let Some(end) = end {
            return end.map(|()| Grab::Closed).context("the shared screen's stream has failed");
        }
        self.shown = frame.or(self.shown.take());
        let Some((size, bgra)) = &self.shown else { return Ok(Grab::Unavailable) };
        let (captured_ns, covered) = (clock::now_ns(), Vec::new());
        Ok(Grab::Frame(Frame { captured_ns, origin: [0, 0], size: *size, bgra, covered }))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // It fails only if the thread has ended already.
        let _ = self.stop.send(());
    }
}

fn lock(inbox: &Mutex<Inbox>) -> MutexGuard<'_, Inbox> {
    inbox.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs PipeWire's loop until `stopped` says otherwise.
fn receive(cast: Cast, inbox: &Arc<Mutex<Inbox>>, stopped: channel::Receiver<()>) -> Result<()> {
    let main_loop = MainLoopRc::new(None)?;
    let core = ContextRc::new(&main_loop, None)?.connect_fd_rc(cast.pipewire, None)?;
    let role = properties! { "media.type" => "Video", "media.category" => "Capture", "media.role" => "Screen" };
    let stream = StreamRc::new(core, "playtrace", role)?;
    let (for_states, for_frames) = (inbox.clone(), inbox.clone());
    let _listener = stream
        .add_local_listener_with_user_data(VideoInfoRaw::default())
        .state_changed(move |_, _, _, state| match state {
            StreamState::Error(cause) => lock(&for_states).end = Some(Err(anyhow!(cause))),
            StreamState::Unconnected => drop(lock(&for_states).end.get_or_insert(Ok(()))),
            _ => {}
        })
        .param_changed(|_, format, id, value| {
            // A format that cannot be parsed leaves a size of zero, which gives no frames.
            let value = value.filter(|_| id == ParamType::Format.as_raw());
            value.map(|value| format.parse(value));
        })
        .process(move |stream, format| {
            let Some(mut buffer) = stream.dequeue_buffer() else { return };
            let Some(data) = buffer.datas_mut().first_mut() else { return };
            let (offset, length) = (data.chunk().offset() as usize, data.chunk().size() as usize);
            let stride = data.chunk().stride().unsigned_abs() as usize;
            let size = Size::new(format.size().width, format.size().height);
            // A buffer with no length only moves the cursor.
            let is_picture = length > 0 && !data.chunk().flags().contains(ChunkFlags::CORRUPTED);
            let pixels = data.data().and_then(|bytes| bytes.get(offset..)).filter(|_| is_picture);
            if let Some(bgra) = pixels.and_then(|it| to_bgra(it, stride, size, format.format())) {
                lock(&for_frames).frame = Some((size, bgra));
            }
        })
        .register()?;
    let offer = formats_offered()?;
    let mut offers = [Pod::from_bytes(&offer).context("the offer of formats is malformed")?];
    let flags = StreamFlags::AUTOCONNECT | StreamFlags::MAP_BUFFERS | StreamFlags::DONT_RECONNECT;
    stream.connect(Direction::Input, Some(cast.node), flags, &mut offers)?;
    let running = main_loop.clone();
    let _attached = stopped.attach(main_loop.loop_(), move |()| running.quit());
    main_loop.run();
    Ok(())
}

/// It names no size or rate, so any will do.
fn formats_offered() -> Result<Vec<u8>> {
    let offer = pod::object!(
        SpaTypes::ObjectParamFormat,
        ParamType::EnumFormat,
        pod::property!(FormatProperties::MediaType, Id, MediaType::Video),
        pod::property!(FormatProperties::MediaSubtype, Id, MediaSubtype::Raw),
        pod::property!(
            FormatProperties::VideoFormat,
            Choice,
            Enum,
            Id,
            // The first is the default, and is not itself a choice.
            VideoFormat::BGRx,
            VideoFormat::BGRx,
            VideoFormat::BGRA,
            VideoFormat::RGBx,
            VideoFormat::RGBA,
            VideoFormat::RGB,
        ),
    );
    let (bytes, _) = PodSerializer::serialize(Cursor::new(Vec::new()), &pod::Value::Object(offer))?;
    Ok(bytes.into_inner())
}

/// `None` if the buffer is too short for its size.
fn to_bgra(pixels: &[u8], stride: usize, size: Size, format: VideoFormat) -> Option<Vec<u8>> {
    let bytes_a_pixel = if format == VideoFormat::RGB { 3 } else { 4 };
    let row_length = bytes_a_pixel * size.width as usize;
    let mut bgra = Vec::with_capacity(4 * size.pixels());
    for row in 0..size.height as usize {
        let row = pixels.get(row * stride.max(row_length)..)?.get(..row_length)?;
        if [VideoFormat::BGRx, VideoFormat::BGRA].contains(&format) {
            bgra.extend_from_slice(row);
        } else {
            bgra.extend(
                row.chunks_exact(bytes_a_pixel).flat_map(|rgb| [rgb[2], rgb[1], rgb[0], 255]),
            );
        }
    }
    (!bgra.is_empty()).then_some(bgra)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_is_removed_and_a_short_buffer_is_no_frame() {
        let padded = [1, 2, 3, 4, 0, 0, 0, 0, 5, 6, 7, 8, 0, 0, 0, 0];
        let read = |width, format| to_bgra(&padded, 8, Size::new(width, 2), format);
        assert_eq!(read(1, VideoFormat::BGRx).unwrap(), [1, 2, 3, 4, 5, 6, 7, 8]);
        assert_eq!(read(1, VideoFormat::RGBx).unwrap(), [3, 2, 1, 255, 7, 6, 5, 255]);
        assert_eq!(read(3, VideoFormat::BGRx), None);
    }
}

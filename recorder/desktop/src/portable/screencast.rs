//! Receives the frames of a screen that is shared on Wayland. PipeWire sends one at each change.

use std::{io::Cursor, sync::Arc, thread};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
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

use super::portal::{Remote, Session};
use crate::{
    interface::{Frame, FrameSource, Grab},
    system::clock,
};

pub struct Screencast {
    session: Session,
    inbox: Arc<Mutex<Inbox>>,
    stop: channel::Sender<()>,
    newest: Option<(Size, Vec<u8>)>,
}

/// What PipeWire's thread has left for the capture thread.
#[derive(Default)]
struct Inbox {
    frame: Option<(Size, Vec<u8>)>,
    /// Why no more frames will come.
    end: Option<Result<()>>,
}

impl Screencast {
    /// Opens the stream, for which the desktop asks the tester which screen to share.
    pub fn open() -> Result<Self> {
        let (session, remote) = Session::start(zbus::blocking::Connection::session()?)?;
        let inbox = Arc::<Mutex<Inbox>>::default();
        let (stop, stopped) = channel::channel();
        let shared = inbox.clone();
        thread::spawn(move || {
            let outcome = receive(remote, &shared, stopped);
            shared.lock().end.get_or_insert(outcome);
        });
        Ok(Self { session, inbox, stop, newest: None })
    }
}

impl FrameSource for Screencast {
    fn method(&self) -> &'static str {
        "screencast"
    }

    fn grab(&mut self) -> Result<Grab<'_>> {
        let Inbox { frame, end } = std::mem::take(&mut *self.inbox.lock());
        if self.session.is_closed() {
            return Ok(Grab::Closed);
        } else if let Some(end) = end {
            return end.map(|()| Grab::Closed).context("the shared screen's stream has failed");
        }
        self.newest = frame.or(self.newest.take());
        let Some((size, bgra)) = &self.newest else { return Ok(Grab::Unavailable) };
        let captured_ns = clock::now_ns();
        let covered = Vec::new();
        Ok(Grab::Frame(Frame { captured_ns, origin: [0, 0], size: *size, bgra, covered }))
    }
}

impl Drop for Screencast {
    fn drop(&mut self) {
        // Sending fails only if the thread has ended already.
        let _ = self.stop.send(());
    }
}

/// Runs PipeWire's loop, and leaves each frame in `inbox`, until `stopped` gets a message.
fn receive(
    remote: Remote,
    inbox: &Arc<Mutex<Inbox>>,
    stopped: channel::Receiver<()>,
) -> Result<()> {
    let main_loop = MainLoopRc::new(None)?;
    let core = ContextRc::new(&main_loop, None)?.connect_fd_rc(remote.pipewire, None)?;
    let role = properties! { "media.type" => "Video", "media.category" => "Capture", "media.role" => "Screen" };
    let stream = StreamRc::new(core, "playtrace", role)?;
    let for_states = inbox.clone();
    let for_frames = inbox.clone();
    let _listener = stream
        .add_local_listener_with_user_data(VideoInfoRaw::default())
        .state_changed(move |_, _, _, state| match state {
            StreamState::Error(cause) => for_states.lock().end = Some(Err(anyhow!(cause))),
            StreamState::Unconnected => drop(for_states.lock().end.get_or_insert(Ok(()))),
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
            let offset = data.chunk().offset() as usize;
            let length = data.chunk().size() as usize;
            let stride = data.chunk().stride().unsigned_abs() as usize;
            let size = Size::new(format.size().width, format.size().height);
            // A buffer with no length only moves the cursor.
            let is_picture = length > 0 && !data.chunk().flags().contains(ChunkFlags::CORRUPTED);
            let pixels = data.data().and_then(|bytes| bytes.get(offset..)).filter(|_| is_picture);
            if let Some(bgra) = pixels.and_then(|raw| to_bgra(raw, stride, size, format.format())) {
                for_frames.lock().frame = Some((size, bgra));
            }
        })
        .register()?;
    let offer = formats_offered()?;
    let mut offers = [Pod::from_bytes(&offer).context("the offer of formats is malformed")?];
    let flags = StreamFlags::AUTOCONNECT | StreamFlags::MAP_BUFFERS | StreamFlags::DONT_RECONNECT;
    stream.connect(Direction::Input, Some(remote.node), flags, &mut offers)?;
    let running = main_loop.clone();
    let _attached = stopped.attach(main_loop.loop_(), move |()| running.quit());
    main_loop.run();
    Ok(())
}

/// Serialises the pixel formats that we accept. The offer names no size or rate, so any will do.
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

/// Converts a buffer to unpadded BGRA. Returns `None` if it is too short for its size.
fn to_bgra(pixels: &[u8], stride: usize, size: Size, format: VideoFormat) -> Option<Vec<u8>> {
    let bytes_a_pixel = if format == VideoFormat::RGB { 3 } else { 4 };
    let row_length = bytes_a_pixel * size.width as usize;
    let mut bgra = Vec::with_capacity(4 * size.pixels());
    for row in 0..size.height as usize {
        let row = pixels.get(row * stride.max(row_length)..)?.get(..row_length)?;
        if [VideoFormat::BGRx, VideoFormat::BGRA].contains(&format) {
            bgra.extend_from_slice(row);
        } else {
            let pixels = row.chunks_exact(bytes_a_pixel);
            bgra.extend(pixels.flat_map(|rgb| [rgb[2], rgb[1], rgb[0], 255]));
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

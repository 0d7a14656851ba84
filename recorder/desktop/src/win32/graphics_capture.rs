//! Windows Graphics Capture, which gives a window's own pixels whatever is on top of it.
//!
//! Frames arrive at the display's rate, and only on change. Each is copied within the graphics
//! card, and only those that the recorder asks for cross to main memory.

use std::{sync::Once, time::Duration};

use anyhow::{Context as _, Result, anyhow, ensure};
use playtrace_schemas::{Rect, Size};
use windows::{
    Win32::Graphics::Direct3D11::{
        D3D11_CPU_ACCESS_READ, D3D11_MAP_READ, D3D11_MAPPED_SUBRESOURCE, D3D11_TEXTURE2D_DESC,
        D3D11_USAGE_DEFAULT, D3D11_USAGE_STAGING, ID3D11Device, ID3D11DeviceContext,
        ID3D11Multithread, ID3D11Texture2D,
    },
    Win32::System::Com::CoIncrementMTAUsage,
    core::Interface,
};
use windows_capture::{
    capture::{CaptureControl, Context, GraphicsCaptureApiHandler},
    frame::Frame,
    graphics_capture_api::{GraphicsCaptureApi, InternalCaptureControl},
    monitor::Monitor,
    settings::{
        ColorFormat, CursorCaptureSettings, DirtyRegionSettings, DrawBorderSettings,
        GraphicsCaptureItemType, MinimumUpdateIntervalSettings, SecondaryWindowSettings, Settings,
    },
    window::Window,
};

use super::top_level::{Win32Target, handle};

const TICK_NS: i64 = 100;
/// The default of Windows 11 24H2 loses a quarter of the frames at 60 Hz, as does any under 1 ms.
const MIN_UPDATE_INTERVAL: Duration = Duration::from_millis(4);

pub struct GraphicsCapture(Option<CaptureControl<FrameHandler, anyhow::Error>>);

struct FrameHandler {
    device: ID3D11Device,
    context: ID3D11DeviceContext,
    newest: Option<NewestFrame>,
}

struct NewestFrame {
    size: Size,
    presented_ns: i64,
    on_card: ID3D11Texture2D,
    readable: ID3D11Texture2D,
}

/// windows-capture releases COM after each capture, which would unload the next one's factories.
pub fn keep_com_alive() {
    static ONCE: Once = Once::new();
    // SAFETY: it takes nothing, and the count that it adds is never released.
    ONCE.call_once(|| drop(unsafe { CoIncrementMTAUsage() }));
}

impl GraphicsCapture {
    pub fn start(target: &Win32Target) -> Result<Self> {
        // The curator draws the cursor, so a Windows too old to leave it out is no use.
        ensure!(
            GraphicsCaptureApi::is_cursor_settings_supported()?,
            "it needs Windows 10 version 2004 or later"
        );
        match target.ids.area {
            Some(id) => Self::start_on(Window::from_raw_hwnd(handle(id).0)),
            None => Self::start_on(Monitor::from_raw_hmonitor(target.monitor().0)),
        }
    }

    fn start_on(item: impl TryInto<GraphicsCaptureItemType> + Send + 'static) -> Result<Self> {
        let border = match GraphicsCaptureApi::is_border_settings_supported()? {
            true => DrawBorderSettings::WithoutBorder,
            false => DrawBorderSettings::Default,
        };
        let interval = match GraphicsCaptureApi::is_minimum_update_interval_supported()? {
            true => MinimumUpdateIntervalSettings::Custom(MIN_UPDATE_INTERVAL),
            false => MinimumUpdateIntervalSettings::Default,
        };
        let settings = Settings::new(
            item,
            CursorCaptureSettings::WithoutCursor,
            border,
            SecondaryWindowSettings::Default,
            interval,
            DirtyRegionSettings::Default,
            ColorFormat::Bgra8,
            (),
        );
        let control = FrameHandler::start_free_threaded(settings);
        Ok(Self(Some(control.map_err(|cause| anyhow!("{cause}"))?)))
    }

    /// Copies into `pixels` the part of `wanted` that the newest frame, whose top left is at
    /// `origin`, covers. Returns when that frame was presented, and which part was copied.
    pub fn read(
        &mut self,
        origin: [i32; 2],
        wanted: Rect,
        pixels: &mut Vec<u8>,
    ) -> Result<Option<(i64, Rect)>> {
        if let Some(ended) = self.0.take_if(|control| control.is_finished()) {
            ended.wait().map_err(|cause| anyhow!("{cause}"))?;
        }
        let handler = self.0.as_ref().context("the capture has ended")?.callback();
        let handler = handler.lock();
        let context = &handler.context;
        let Some(newest) = &handler.newest else { return Ok(None) };
        let whole = Rect::at(origin, newest.size);
        let (Some(region), Some(part)) = (wanted.within(whole), whole.within(wanted)) else {
            return Ok(None);
        };
        let mut mapped = D3D11_MAPPED_SUBRESOURCE::default();
        pixels.clear();
        // SAFETY: the textures are alike, `region` is inside them, and rows are read while mapped.
        unsafe {
            context.CopyResource(&newest.readable, &newest.on_card);
            context.Map(&newest.readable, 0, D3D11_MAP_READ, 0, Some(&mut mapped))?;
            for row in region.top..region.bottom {
                let offset = row as usize * mapped.RowPitch as usize + region.left as usize * 4;
                let start = mapped.pData.cast::<u8>().add(offset);
                pixels.extend(std::slice::from_raw_parts(start, region.size().width as usize * 4));
            }
            context.Unmap(&newest.readable, 0);
        }
        Ok(Some((newest.presented_ns, part)))
    }
}

impl Drop for GraphicsCapture {
    fn drop(&mut self) {
        // Stopping fails if the window's closing has ended the capture already.
        let _ = self.0.take().map(CaptureControl::stop);
    }
}

impl FrameHandler {
    /// Creates textures like the frame's: one that stays on the card, and one that can be read.
    fn allocate(&self, frame: &Frame, size: Size) -> Result<NewestFrame> {
        let create = |usage, cpu_access| {
            let mut description =
                D3D11_TEXTURE2D_DESC { BindFlags: 0, MiscFlags: 0, ..*frame.desc() };
            description.Usage = usage;
            description.CPUAccessFlags = cpu_access;
            let mut texture = None;
            // SAFETY: the description is that of an existing texture, with another usage.
            unsafe { self.device.CreateTexture2D(&description, None, Some(&mut texture))? };
            texture.context("Direct3D made no texture")
        };
        let on_card = create(D3D11_USAGE_DEFAULT, 0)?;
        let readable = create(D3D11_USAGE_STAGING, D3D11_CPU_ACCESS_READ.0 as u32)?;
        Ok(NewestFrame { size, presented_ns: 0, on_card, readable })
    }
}

impl GraphicsCaptureApiHandler for FrameHandler {
    type Flags = ();
    type Error = anyhow::Error;

    fn new(Context { device, device_context: context, .. }: Context<()>) -> Result<Self> {
        // SAFETY: it only turns on the context's lock, which `read` needs from its own thread.
        let _ = unsafe { context.cast::<ID3D11Multithread>()?.SetMultithreadProtected(true) };
        Ok(Self { device, context, newest: None })
    }

    fn on_frame_arrived(&mut self, frame: &mut Frame, _: InternalCaptureControl) -> Result<()> {
        let size = Size::new(frame.width(), frame.height());
        let reusable = self.newest.take().filter(|newest| newest.size == size);
        let mut newest = reusable.map_or_else(|| self.allocate(frame, size), Ok)?;
        // SAFETY: the textures have the same size and format.
        unsafe { self.context.CopyResource(&newest.on_card, frame.as_raw_texture()) };
        newest.presented_ns = frame.timestamp()?.Duration * TICK_NS;
        self.newest = Some(newest);
        Ok(())
    }
}

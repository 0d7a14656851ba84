//! Detects what would spoil a recording on Windows without making any call fail.

use windows::{
    Win32::{
        Foundation::HANDLE,
        Graphics::{
            Dxgi::{
                Common::DXGI_COLOR_SPACE_RGB_FULL_G2084_NONE_P2020, CreateDXGIFactory1,
                IDXGIFactory1, IDXGIOutput6,
            },
            Gdi::HMONITOR,
        },
        Security::{GetTokenInformation, TOKEN_ELEVATION, TOKEN_QUERY, TokenElevation},
        System::Threading::{OpenProcess, OpenProcessToken, PROCESS_QUERY_LIMITED_INFORMATION},
    },
    core::{Interface, Owned, Result},
};

use super::top_level::{Win32Target, window_pid};
use crate::interface::Obstacle;

const ELEVATED: &str = "the game runs as administrator, so Windows may hide its input from \
    playtrace; start the game normally, or playtrace as administrator too";
const HDR: &str = "the display is in HDR, which would be recorded washed out; turn HDR off with \
    Win+Alt+B, or in the display settings";

pub fn find(target: &Win32Target) -> Vec<Obstacle> {
    // A token that may not be read belongs to a more privileged process.
    let outranks_us = |id| {
        is_elevated(window_pid(id)).unwrap_or(true) && is_elevated(std::process::id()) == Ok(false)
    };
    let elevated =
        target.ids.focus.is_some_and(outranks_us).then(|| Obstacle::Warning(ELEVATED.into()));
    let hdr = (is_hdr(target.monitor()) == Ok(true)).then(|| Obstacle::Refusal(HDR.into()));
    elevated.into_iter().chain(hdr).collect()
}

fn is_elevated(pid: u32) -> Result<bool> {
    let mut token = HANDLE::default();
    let mut elevation = TOKEN_ELEVATION::default();
    // SAFETY: both handles are ours to close, and the size given is that of `elevation`.
    unsafe {
        let process = Owned::new(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, false, pid)?);
        OpenProcessToken(*process, TOKEN_QUERY, &mut token)?;
        let buffer = Some((&raw mut elevation).cast());
        let size = size_of::<TOKEN_ELEVATION>() as u32;
        GetTokenInformation(*Owned::new(token), TokenElevation, buffer, size, &mut 0)?;
    }
    Ok(elevation.TokenIsElevated != 0)
}

fn is_hdr(monitor: HMONITOR) -> Result<bool> {
    // SAFETY: these only enumerate, and return an error past the end.
    unsafe {
        let factory: IDXGIFactory1 = CreateDXGIFactory1()?;
        for adapter in (0..).map_while(|index| factory.EnumAdapters1(index).ok()) {
            for output in (0..).map_while(|index| adapter.EnumOutputs(index).ok()) {
                let output = output.cast::<IDXGIOutput6>()?.GetDesc1()?;
                if output.Monitor == monitor {
                    return Ok(output.ColorSpace == DXGI_COLOR_SPACE_RGB_FULL_G2084_NONE_P2020);
                }
            }
        }
    }
    Ok(false)
}

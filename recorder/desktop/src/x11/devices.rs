//! Lists the input devices, and interprets the axes of their raw motion.

use std::collections::HashMap;

use anyhow::{Result, anyhow, ensure};
use playtrace_schemas::{
    Size,
    recording::{Device, EventKind},
};
use x11rb::protocol::xinput::{
    self, ConnectionExt, DeviceClassData, DeviceType, Fp3232, ScrollType, ValuatorMode,
    XIDeviceInfo,
};

use super::server::Server;

pub fn list(server: &Server) -> Result<Vec<Device>> {
    let physical = [DeviceType::SLAVE_POINTER, DeviceType::SLAVE_KEYBOARD];
    let devices = query(server)?.into_iter().filter(|info| physical.contains(&info.type_));
    let describe = |info: XIDeviceInfo| Device {
        id: info.deviceid,
        name: String::from_utf8_lossy(&info.name).into(),
    };
    Ok(devices.map(describe).collect())
}

/// Returns the keyboard's layout, such as `fr` or `us(dvorak)`.
pub fn keyboard_layout(server: &Server) -> Result<Option<String>> {
    let names = server.text_property(server.root, "_XKB_RULES_NAMES")?.unwrap_or_default();
    Ok(match names.split('\0').collect::<Vec<_>>()[..] {
        [_rules, _model, layout, "", ..] => Some(layout.into()),
        [_rules, _model, layout, variant, ..] => Some(format!("{layout}({variant})")),
        _ => None,
    })
}

/// Lists the devices, and asks for XInput 2.2, without which raw events stop during a game's grab.
fn query(server: &Server) -> Result<Vec<XIDeviceInfo>> {
    const TOO_OLD: &str = "the display lacks XInput 2.2; record on Xorg 1.12 or later";
    let request = server.conn.xinput_xi_query_version(2, 2).map_err(|_| anyhow!(TOO_OLD))?;
    let version = request.reply()?;
    ensure!((version.major_version, version.minor_version) >= (2, 2), TOO_OLD);
    Ok(server.conn.xinput_xi_query_device(xinput::Device::ALL)?.reply()?.infos)
}

enum Axis {
    /// Tablets and virtual machines report positions, of which we keep the differences.
    Absolute {
        pixels_per_unit: f64,
        last: Option<f64>,
    },
    Scroll {
        vertical: bool,
        notch: f64,
    },
}

/// The axes that are not plain counts, by device and axis number.
#[derive(Default)]
pub struct Axes(HashMap<(u16, u16), Axis>);

impl Axes {
    pub fn query(server: &Server) -> Result<Self> {
        let screen = server.size_of(server.root)?.unwrap_or(Size::new(1, 1));
        let mut axes = HashMap::new();
        for info in query(server)? {
            for class in info.classes {
                let (number, axis) = match class.data {
                    DeviceClassData::Valuator(axis)
                        if axis.number < 2 && axis.mode == ValuatorMode::ABSOLUTE =>
                    {
                        let pixels = [screen.width, screen.height][usize::from(axis.number)];
                        let units = to_f64(axis.max) - to_f64(axis.min);
                        let pixels_per_unit =
                            if units > 0.0 { f64::from(pixels) / units } else { 1.0 };
                        (axis.number, Axis::Absolute { pixels_per_unit, last: None })
                    }
                    DeviceClassData::Scroll(axis) if to_f64(axis.increment) != 0.0 => {
                        let vertical = axis.scroll_type == ScrollType::VERTICAL;
                        (axis.number, Axis::Scroll { vertical, notch: to_f64(axis.increment) })
                    }
                    _ => continue,
                };
                axes.insert((info.deviceid, number), axis);
            }
        }
        Ok(Self(axes))
    }

    pub fn reports_positions(&self, device: u16) -> bool {
        matches!(self.0.get(&(device, 0)), Some(Axis::Absolute { .. }))
    }

    /// Turns a raw motion into events. `values` holds one value for each bit that is set in `mask`.
    pub fn read(&mut self, device: u16, mask: &[u32], values: &[Fp3232]) -> Vec<EventKind> {
        let is_set = |number: &usize| mask[number / 32] >> (number % 32) & 1 == 1;
        let mut motion = [0.0; 2];
        let mut wheel = [0.0; 2];
        for (number, value) in (0..mask.len() * 32).filter(is_set).zip(values) {
            let value = to_f64(*value);
            match self.0.get_mut(&(device, number as u16)) {
                Some(Axis::Absolute { pixels_per_unit, last }) => {
                    motion[number] =
                        (value - last.replace(value).unwrap_or(value)) * *pixels_per_unit;
                }
                Some(Axis::Scroll { vertical: true, notch }) => wheel[1] = -value / *notch,
                Some(Axis::Scroll { vertical: false, notch }) => wheel[0] = value / *notch,
                None if number < 2 => motion[number] = value,
                None => {}
            }
        }
        let moved =
            (motion != [0.0; 2]).then_some(EventKind::Motion { dx: motion[0], dy: motion[1] });
        let scrolled =
            (wheel != [0.0; 2]).then_some(EventKind::Wheel { dx: wheel[0], dy: wheel[1] });
        moved.into_iter().chain(scrolled).collect()
    }
}

fn to_f64(value: Fp3232) -> f64 {
    f64::from(value.integral) + f64::from(value.frac) / 2f64.powi(32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn whole(integral: i32) -> Fp3232 {
        Fp3232 { integral, frac: 0 }
    }

    #[test]
    fn a_lone_vertical_count_keeps_its_axis_and_fraction() {
        let minus_half = Fp3232 { integral: -1, frac: 1 << 31 };
        let events = Axes::default().read(7, &[0b10], &[minus_half]);
        assert_eq!(events, [EventKind::Motion { dx: 0.0, dy: -0.5 }]);
    }

    #[test]
    fn positions_from_a_tablet_become_differences() {
        let mut axes = Axes([((7, 0), Axis::Absolute { pixels_per_unit: 0.5, last: None })].into());
        assert_eq!(axes.read(7, &[1], &[whole(30_000)]), []);
        assert_eq!(axes.read(7, &[1], &[whole(30_010)]), [EventKind::Motion { dx: 5.0, dy: 0.0 }]);
    }

    #[test]
    fn smooth_scrolling_counts_in_notches_away_from_the_player() {
        let mut axes = Axes([((7, 3), Axis::Scroll { vertical: true, notch: 120.0 })].into());
        let events = axes.read(7, &[0b1000], &[whole(30)]);
        assert_eq!(events, [EventKind::Wheel { dx: 0.0, dy: -0.25 }]);
    }
}

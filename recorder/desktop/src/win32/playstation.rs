//! Reads PlayStation pads, which XInput does not see. Windows.Gaming.Input needs no focus for them.

use playtrace_schemas::{
    SECOND_NS,
    recording::{Event, EventKind},
};
use windows::{
    Gaming::Input::{GameControllerSwitchPosition, RawGameController},
    core::Result,
};

use super::graphics_capture::keep_com_alive;
use crate::{
    input::playstation::{Reading, is_known},
    system::clock,
};

/// These pads are numbered from above the ids that gilrs's pads get.
const FIRST_DEVICE: u16 = 2000;
const LIST_INTERVAL_NS: i64 = SECOND_NS;

#[derive(Default)]
pub struct PlayStationPads {
    pads: Vec<Pad>,
    listed_ns: Option<i64>,
}

struct Pad {
    controller: RawGameController,
    device: u16,
    last: Reading,
}

impl PlayStationPads {
    pub fn names() -> Vec<String> {
        connected().iter().map(display_name).collect()
    }

    /// Appends what has changed. The first call also lists the connected pads.
    pub fn poll(&mut self, events: &mut Vec<Event>) {
        let now_ns = clock::now_ns();
        let mut report =
            |device, kind| events.push(Event { device: Some(device), ..Event::at(now_ns, kind) });
        if self.listed_ns.is_none_or(|listed_ns| now_ns - listed_ns >= LIST_INTERVAL_NS) {
            self.listed_ns = Some(now_ns);
            let mut found = connected();
            for gone in self.pads.extract_if(.., |pad| !found.contains(&pad.controller)) {
                report(gone.device, EventKind::Pad(None));
            }
            found.retain(|controller| self.pads.iter().all(|pad| pad.controller != *controller));
            for controller in found {
                let device = self.pads.last().map_or(FIRST_DEVICE, |last| last.device + 1);
                report(device, EventKind::Pad(Some(display_name(&controller))));
                self.pads.push(Pad { controller, device, last: Reading::at_rest() });
            }
        }
        for pad in &mut self.pads {
            // A pad that fails here has been unplugged, which the next listing reports.
            if let Ok(Some(reading)) = read(&pad.controller) {
                for change in reading.changes_since(&pad.last) {
                    report(pad.device, change);
                }
                pad.last = reading;
            }
        }
    }
}

/// Lists the PlayStation pads. The list is empty where the system lacks the interface.
fn connected() -> Vec<RawGameController> {
    keep_com_alive();
    let is_playstation = |pad: &RawGameController| {
        let ids = pad.HardwareVendorId().ok().zip(pad.HardwareProductId().ok());
        ids.is_some_and(|(vendor, product)| is_known(vendor, product))
    };
    let Ok(all) = RawGameController::RawGameControllers() else { return Vec::new() };
    // The list is read by index, as its iterator panics if a pad is unplugged meanwhile.
    let pads = (0..all.Size().unwrap_or(0)).filter_map(|index| all.GetAt(index).ok());
    pads.filter(is_playstation).collect()
}

fn display_name(controller: &RawGameController) -> String {
    controller.DisplayName().map_or("PlayStation pad".into(), |name| name.to_string())
}

/// Reads the pad's state, which is `None` until the pad has sent a report.
fn read(controller: &RawGameController) -> Result<Option<Reading>> {
    let mut buttons = vec![false; controller.ButtonCount()? as usize];
    let mut switches =
        vec![GameControllerSwitchPosition::Center; controller.SwitchCount()? as usize];
    let mut axes = vec![0.0; controller.AxisCount()? as usize];
    let timestamp = controller.GetCurrentReading(&mut buttons, &mut switches, &mut axes)?;
    let mut reading = Reading::at_rest();
    reading.buttons.iter_mut().zip(buttons).for_each(|(own, read)| *own = read);
    reading.axes.iter_mut().zip(axes).for_each(|(own, read)| *own = read);
    reading.switch = switches.first().map_or(0, |position| position.0);
    Ok((timestamp != 0).then_some(reading))
}

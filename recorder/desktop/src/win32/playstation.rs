//! PlayStation pads, which XInput does not see. Windows.Gaming.Input reads them without the focus.

use playtrace_schemas::{
    SECOND_NS,
    recording::{Event, EventKind},
};
use windows::{
    Gaming::Input::{GameControllerSwitchPosition, RawGameController},
    core::Result,
};

use crate::{
    clock,
    playstation::{Reading, is_known},
};

/// Above the ids that gilrs's pads get.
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
        connected().iter().map(name_of).collect()
    }

    /// Appends what has changed. The first call also gives the pads that are there.
    pub fn poll(&mut self, events: &mut Vec<Event>) {
        let now_ns = clock::now_ns();
        let mut report =
            |device, what| events.push(Event { device: Some(device), ..Event::at(now_ns, what) });
        if self.listed_ns.is_none_or(|listed_ns| now_ns - listed_ns >= LIST_INTERVAL_NS) {
            self.listed_ns = Some(now_ns);
            let mut found = connected();
            for gone in self.pads.extract_if(.., |pad| !found.contains(&pad.controller)) {
                report(gone.device, EventKind::Pad(None));
            }
            found.retain(|controller| self.pads.iter().all(|pad| pad.controller != *controller));
            for controller in found {
                let device = self.pads.last().map_or(FIRST_DEVICE, |last| last.device + 1);
                report(device, EventKind::Pad(Some(name_of(&controller))));
                self.pads.push(Pad { controller, device, last: Reading::at_rest() });
            }
        }
        for pad in &mut self.pads {
            // A pad that fails here has been unplugged, which the next listing reports.
            if let Ok(Some(reading)) = read(&pad.controller) {
                reading
                    .changes_since(&pad.last)
                    .into_iter()
                    .for_each(|what| report(pad.device, what));
                pad.last = reading;
            }
        }
    }
}

/// None where the system lacks the interface.
fn connected() -> Vec<RawGameController> {
    super::keep_com_alive();
    let is_ours = |pad: &RawGameController| {
        let ids = pad.HardwareVendorId().ok().zip(pad.HardwareProductId().ok());
        ids.is_some_and(|(vendor, product)| is_known(vendor, product))
    };
    let Ok(all) = RawGameController::RawGameControllers() else { return Vec::new() };
    // By index, as its iterator panics if a pad leaves in the meantime.
    (0..all.Size().unwrap_or(0)).filter_map(|index| all.GetAt(index).ok()).filter(is_ours).collect()
}

fn name_of(controller: &RawGameController) -> String {
    controller.DisplayName().map_or("PlayStation pad".into(), |name| name.to_string())
}

/// `None` until the pad has sent a report.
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

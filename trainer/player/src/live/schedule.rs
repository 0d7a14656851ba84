//! Decides which plan each step takes its input from. The game never waits, so a plan is requested
//! `lead` steps before it takes over, and the previous plan goes on for as long as it is late.

use std::collections::VecDeque;

use playtrace_schemas::protocol::policy::Input;

pub struct Plan {
    /// The plan was made from this step's frame, and its first input is for this step.
    pub first_step: usize,
    pub inputs: Vec<Input>,
}

pub struct Schedule {
    block: usize,
    lead: usize,
    /// The plans that may still be used, oldest first.
    plans: VecDeque<Plan>,
}

#[derive(Debug, PartialEq)]
pub enum Due<'a> {
    /// The first plan is not due yet.
    Nothing,
    OnTime(&'a Input),
    /// This input is from an older plan, since the next is not ready.
    Late(&'a Input),
    RunOut,
}

impl Schedule {
    pub fn new(block: usize, lead: usize) -> Self {
        Self { block, lead, plans: VecDeque::new() }
    }

    /// Adds the next plan, and keeps only the one that is running and those that wait their turn.
    pub fn add(&mut self, plan: Plan) {
        self.plans.push_back(plan);
        self.plans.drain(..self.plans.len().saturating_sub(1 + self.lead.div_ceil(self.block)));
    }

    pub fn due(&self, step: usize) -> Due<'_> {
        if step < self.lead {
            return Due::Nothing;
        }
        let running = self.plans.iter().rfind(|plan| plan.first_step + self.lead <= step);
        let position = running.map(|plan| (step - plan.first_step, &plan.inputs));
        match position.and_then(|(index, inputs)| Some((index, inputs.get(index)?))) {
            Some((index, input)) if index < self.lead + self.block => Due::OnTime(input),
            Some((_, input)) => Due::Late(input),
            None => Due::RunOut,
        }
    }

    /// Returns the inputs that will be sent while a plan requested at `step` is being made.
    pub fn under_way(&self, step: usize) -> Vec<Input> {
        let input_at = |step| self.due(step).input().cloned().unwrap_or_default();
        (step..step + self.lead).map(input_at).collect()
    }
}

impl<'a> Due<'a> {
    pub fn input(&self) -> Option<&'a Input> {
        match self {
            Self::OnTime(input) | Self::Late(input) => Some(input),
            Self::Nothing | Self::RunOut => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::protocol::policy::BLOCK;

    use super::*;

    /// Each input's mouse is its plan's first step, and its own place in the plan.
    fn plan(first_step: usize) -> Plan {
        let input = |index| Input { mouse: [first_step as f32, index as f32], ..Input::default() };
        Plan { first_step, inputs: (0..16).map(input).collect() }
    }

    /// Plan k is ready `delays[k]` steps after it is asked for.
    fn played(lead: usize, delays: &[usize], steps: usize) -> String {
        let mut schedule = Schedule::new(BLOCK, lead);
        let mark = |step| {
            let asked = delays.iter().zip((0..).step_by(BLOCK));
            let ready = asked.filter(|(delay, first)| first + *delay == step);
            ready.for_each(|(_, first)| schedule.add(plan(first)));
            let due = schedule.due(step);
            if let Some(Input { mouse: [first, index], .. }) = due.input() {
                assert_eq!(first + index, step as f32, "each input is run at its own step");
            }
            match due {
                Due::Nothing => '.',
                Due::OnTime(input) => (b'A' + input.mouse[0] as u8 / 8) as char,
                Due::Late(input) => (b'a' + input.mouse[0] as u8 / 8) as char,
                Due::RunOut => '!',
            }
        };
        (0..steps).map(mark).collect()
    }

    #[test]
    fn a_plan_runs_from_its_lead_for_one_block_however_early_it_is() {
        assert_eq!(played(3, &[1, 3, 0], 24), "...AAAAAAAABBBBBBBBCCCCC");
        assert_eq!(played(8, &[8, 1, 8], 28), "........AAAAAAAABBBBBBBBCCCC");
    }

    #[test]
    fn a_late_plan_is_covered_by_the_one_before_until_that_runs_out() {
        assert_eq!(played(3, &[1, 6, 3], 22), "...AAAAAAAAaaaBBBBBCCC");
        assert_eq!(played(3, &[4, 10, 4], 22), "...!AAAAAAAaaaaa!!BbCC");
    }

    #[test]
    fn a_new_plan_is_told_what_the_old_one_will_do_meanwhile() {
        let mut schedule = Schedule::new(BLOCK, 2);
        assert_eq!(schedule.under_way(0), [Input::default(), Input::default()]);
        schedule.add(plan(0));
        assert_eq!(schedule.under_way(8), plan(0).inputs[8..10]);
    }
}

//! The load on one topic over a run. Times are in seconds since its start, and rates in records per
//! second.

use fastrand::Rng;

pub const RUN_SECONDS: u32 = 840;
pub const OBJECTIVE_SECONDS: u32 = 60;
pub const PARTITION_COUNT: u32 = 12;
pub const INITIAL_MEMBER_COUNT: u32 = 2;

const BURST_SECONDS: f64 = 5.0;
const BURST_PERIOD_SECONDS: f64 = 420.0;
const FAULT_SECONDS: f64 = 150.0;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Shape {
    /// The rate is multiplied for five minutes.
    Step,
    /// The rate rises for seven minutes, and falls again in three.
    Ramp,
    /// Twice, several minutes' worth of records arrive in `BURST_SECONDS`.
    Burst,
    /// One record blocks its handler for `FAULT_SECONDS`.
    StuckRecord,
    /// One key exceeds a member's capacity for `FAULT_SECONDS`.
    HotKey,
}

impl Shape {
    pub const ALL: [Self; 5] = [
        Self::Step,
        Self::Ramp,
        Self::Burst,
        Self::StuckRecord,
        Self::HotKey,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Step => "step",
            Self::Ramp => "ramp",
            Self::Burst => "burst",
            Self::StuckRecord => "stuck-record",
            Self::HotKey => "hot-key",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub shape: Shape,
    /// The processing rate of one member.
    pub capacity: f64,
    pub seed: u64,
    base_rate: f64,
    onset: f64,
    /// The peak of a step or a ramp, as a multiple of `base_rate`. A burst has the records of this
    /// many minutes, and a hot key half this multiple of `capacity`.
    magnitude: f64,
}

/// Returns one workload of each shape. All run the same application.
pub fn generate_workloads(seed: u64) -> [Workload; 5] {
    let mut random = Rng::with_seed(seed);
    let capacity = 20.0 + 10.0 * random.f64();
    Shape::ALL.map(|shape| Workload {
        shape,
        capacity,
        seed: random.u64(..),
        base_rate: capacity * f64::from(INITIAL_MEMBER_COUNT) * (0.5 + 0.2 * random.f64()),
        onset: f64::from(random.u32(90..150)),
        magnitude: 2.5 + random.f64(),
    })
}

impl Workload {
    /// Returns the rate of the records with uniformly distributed keys.
    pub fn compute_rate(&self, time: f64) -> f64 {
        let elapsed = time - self.onset;
        let excess_ratio = match self.shape {
            _ if elapsed < 0.0 => 0.0,
            Shape::Step if elapsed < 300.0 => self.magnitude - 1.0,
            Shape::Ramp => {
                let peak_ratio = (elapsed / 420.0).min((600.0 - elapsed) / 180.0);
                (self.magnitude - 1.0) * peak_ratio.max(0.0)
            }
            Shape::Burst if elapsed % BURST_PERIOD_SECONDS < BURST_SECONDS => {
                self.magnitude * 60.0 / BURST_SECONDS
            }
            _ => 0.0,
        };
        self.base_rate * (1.0 + excess_ratio)
    }

    pub fn compute_hot_key_rate(&self, time: f64) -> f64 {
        let is_hot = (self.onset..self.onset + FAULT_SECONDS).contains(&time);
        match self.shape {
            Shape::HotKey if is_hot => self.magnitude / 2.0 * self.capacity,
            _ => 0.0,
        }
    }

    /// If a stuck record arrives at `time`, returns the time until which it blocks its handler.
    pub fn find_blocking_deadline(&self, time: f64) -> Option<f64> {
        (self.shape == Shape::StuckRecord && time == self.onset).then_some(time + FAULT_SECONDS)
    }
}

//! The packed per-entity state.

#[derive(Debug, Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct Entity {
    /// A keyed hash of the entity id. Zero marks an empty slot.
    pub id: u64,
    /// The highest version observed; without versions, the arrival time of the first record.
    pub version: i64,
    /// `version` minus the baseline version; for log positions, the payload digest.
    pub span: u32,
    /// The low bits of the latest record's offset.
    pub offset: u32,
    /// The low bits of the latest record's partition.
    pub partition: u16,
    /// The lifecycle state of the latest event type in the low bits, and `Flag`s in the high bits.
    bits: u16,
}

#[derive(Clone, Copy)]
pub enum Flag {
    /// The entity was observed on two partitions.
    Split = 1 << 15,
    /// The first record may be a retry, so `version` may not be the highest in the log.
    Unverified = 1 << 14,
    /// A record of this entity may be unobserved since `version` was set.
    Unobserved = 1 << 13,
    /// There is no version or lifecycle state, as after a tombstone. The next record sets them.
    Empty = 1 << 12,
    /// The version has jumped since the first record, so the entity's records follow any retried
    /// batch.
    Jumped = 1 << 11,
    /// Versions below the baseline may have been in the log.
    Incomplete = 1 << 10,
    /// The entity was selected for eviction, and retained as a sample of the evicted entities.
    Idle = 1 << 9,
    /// Every record so far had a null, blank or mismatched key.
    InvalidKey = 1 << 8,
}

impl Entity {
    pub const MAX_STATE: u16 = Flag::InvalidKey as u16 - 1;

    pub fn has_flag(&self, flag: Flag) -> bool {
        self.bits & flag as u16 != 0
    }

    pub fn set_flag(&mut self, flag: Flag, enabled: bool) {
        self.bits = self.bits & !(flag as u16) | if enabled { flag as u16 } else { 0 };
    }

    pub fn get_state(&self) -> u16 {
        self.bits & Self::MAX_STATE
    }

    pub fn set_state(&mut self, state: u16) {
        self.bits = self.bits & !Self::MAX_STATE | state;
    }

    /// Returns the lowest version that the state covers.
    pub fn compute_baseline(&self) -> i64 {
        match self.span {
            u32::MAX => i64::MIN,
            span => self.version.saturating_sub(span.into()),
        }
    }

    pub fn increase_span(&mut self, increment: u64) {
        self.span = (self.span).saturating_add(increment.try_into().unwrap_or(u32::MAX));
    }

    /// Raises the baseline above `version`, since it is unknown whether that was in the log.
    pub fn forget_versions_until(&mut self, version: i64) {
        let known_count = self.version.saturating_sub(version).max(1);
        self.span = self
            .span
            .min((known_count - 1).try_into().unwrap_or(u32::MAX - 1));
        self.set_flag(Flag::Incomplete, true);
    }

    /// Makes the next record a baseline that may be a retry of a discarded version.
    pub fn forget_state(&mut self) {
        for flag in [Flag::Empty, Flag::Unverified, Flag::Incomplete] {
            self.set_flag(flag, true);
        }
    }
}

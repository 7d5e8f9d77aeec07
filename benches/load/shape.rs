//! A workload's dimensions, and its topic and group names.

use std::fmt;

use crate::group::GroupType;

#[derive(Clone, Copy)]
pub struct Shape {
    pub topics: usize,
    pub partitions: i32,
    pub groups: usize,
    pub group_type: GroupType,
    /// The number of additional groups that committed once, and have no members.
    pub dead_groups: usize,
    /// The produce rate of each partition, in records per second.
    pub rate: usize,
    /// The length to which shorter names are padded.
    pub name_length: usize,
}

impl Shape {
    pub fn count_group_partitions(self) -> usize {
        (self.groups + self.dead_groups) * self.partitions as usize
    }

    pub fn get_topic_name(self, n: usize) -> String {
        self.pad_name("shop.events.topic", format!("-{n:04}"))
    }

    pub fn get_group_name(self, n: usize) -> String {
        self.pad_name("shop-service", format!("-{n:05}"))
    }

    /// Names differ only at the end, which is the worst case for comparing them.
    fn pad_name(self, stem: &str, number: String) -> String {
        let width = self.name_length.saturating_sub(number.len());
        format!("{stem:x<width$}{number}")
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            topics,
            partitions,
            groups,
            group_type,
            dead_groups,
            rate,
            ..
        } = self;
        write!(
            f,
            "{topics} topics of {partitions} partitions at {rate} records a second, {groups} live groups ({group_type:?}) and {dead_groups} dead ones"
        )
    }
}

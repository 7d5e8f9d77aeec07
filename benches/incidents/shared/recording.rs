//! The recording file: gzip JSON lines, with a [`Header`] followed by one [`Frame`] for each poll.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use kfresh::model::{Name, Partition, Poll, Reason, Retention, Transaction};
use serde::{Deserialize, Serialize};

use super::truth::Truth;

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub seed: u64,
    /// The start time of the run, as Unix time in seconds.
    pub started_at: f64,
    pub policy: String,
    pub truths: Vec<Truth>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Frame {
    /// The poll result, including the log start offset of every partition.
    pub poll: Poll,
    /// The oldest open transaction of every partition that has one.
    pub transactions: Vec<(Name, Partition, Transaction)>,
    /// The retention settings of each topic. Present only in the first frame.
    pub retention: Vec<(Name, Result<Retention, Reason>)>,
}

impl Frame {
    pub fn find_transaction(&self, topic: &str, partition: Partition) -> Option<&Transaction> {
        let mut transactions = self.transactions.iter();
        let found = transactions.find(|entry| &*entry.0 == topic && entry.1 == partition);
        found.map(|entry| &entry.2)
    }
}

#[derive(Serialize, Deserialize)]
struct Line {
    frame: Frame,
    /// The indices of the groups whose membership is omitted because it equals that of the previous
    /// frame.
    unchanged_groups: Vec<usize>,
}

pub fn write_recording(path: &Path, header: &Header, frames: &[Frame]) -> Result<()> {
    let mut text = serde_json::to_string(header)? + "\n";
    let mut memberships = BTreeMap::new();
    for frame in frames {
        let mut line = Line {
            frame: frame.clone(),
            unchanged_groups: Vec::new(),
        };
        for (index, group) in line.frame.poll.groups.iter_mut().enumerate() {
            let previous = memberships.insert(group.id.clone(), group.membership.clone());
            if previous.as_ref() == Some(&group.membership) {
                group.membership = None;
                line.unchanged_groups.push(index);
            }
        }
        text += &(serde_json::to_string(&line)? + "\n");
    }
    let mut encoder = GzEncoder::new(File::create(path)?, Compression::best());
    encoder.write_all(text.as_bytes())?;
    encoder.finish()?;
    Ok(())
}

pub fn read_recording(path: &Path) -> Result<(Header, Vec<Frame>)> {
    let mut text = String::new();
    GzDecoder::new(File::open(path)?).read_to_string(&mut text)?;
    let mut lines = text.lines();
    let header = serde_json::from_str(lines.next().context("the recording is empty")?)?;
    let mut memberships = BTreeMap::<Name, Option<_>>::new();
    let mut frames = Vec::new();
    for line in lines {
        let mut line: Line = serde_json::from_str(line)?;
        for (index, group) in line.frame.poll.groups.iter_mut().enumerate() {
            let latest = memberships.entry(group.id.clone()).or_default();
            if line.unchanged_groups.contains(&index) {
                group.membership.clone_from(latest);
            } else {
                latest.clone_from(&group.membership);
            }
        }
        frames.push(line.frame);
    }
    Ok((header, frames))
}

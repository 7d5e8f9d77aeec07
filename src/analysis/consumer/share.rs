//! Derives a share group's position in a partition from its start offset and lag.
//!
//! The position is the start offset plus the number of finished records after it. The stored start
//! offset lags by one acknowledgement, so the oldest unfinished record lies between the two. The
//! broker subtracts the position from a high watermark that it does not return, and that lies
//! between those of the previous poll and this one.

use crate::model::Offset;

#[derive(Debug, Clone, Copy)]
pub struct ShareState {
    pub start_offset: Offset,
    pub lag: i64,
    /// An upper bound of the position. It rises only on evidence of progress.
    pub position: Offset,
    /// A lower bound of the position.
    min_position: Offset,
    /// Every record below this offset is finished.
    pub finished_offset: Offset,
    /// True if the position is certainly below that of the previous poll.
    pub is_rewound: bool,
}

impl ShareState {
    pub fn new(
        previous: Option<&Self>,
        start_offset: Offset,
        lag: i64,
        previous_high_watermark: Option<Offset>,
        high_watermark: Offset,
    ) -> Self {
        let max_position = start_offset.max(high_watermark + -lag);
        let min_position = previous_high_watermark.map_or(start_offset, |offset| {
            (offset + -lag).clamp(start_offset, max_position)
        });
        let mut state = Self {
            start_offset,
            lag,
            position: max_position,
            min_position,
            finished_offset: if lag == 0 { min_position } else { start_offset },
            is_rewound: previous.is_some_and(|previous| {
                start_offset < previous.start_offset || max_position < previous.min_position
            }),
        };
        if let Some(previous) = previous.filter(|_| !state.is_rewound) {
            state.min_position = min_position.max(previous.min_position);
            state.finished_offset = state.finished_offset.max(previous.finished_offset);
            if lag > 0 && start_offset == previous.start_offset && min_position <= previous.position
            {
                state.position = max_position.min(previous.position);
            }
        }
        state
    }
}

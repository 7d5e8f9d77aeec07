use super::labelled;

labelled! {
    /// The reason why a value is unavailable.
    #[derive(PartialOrd, Ord)]
    pub enum Reason {
        /// The principal lacks an ACL.
        Denied = "denied",
        Authentication = "authentication",
        Timeout = "timeout",
        Unreachable = "unreachable",
        NoLeader = "no_leader",
        /// The group's coordinator is loading or moving.
        NoCoordinator = "no_coordinator",
        NotFound = "not_found",
        OutOfRange = "out_of_range",
        Unsupported = "unsupported",
        /// The committed offset is negative.
        InvalidCommit = "invalid_commit",
        /// The group has committed nothing on this partition.
        Uncommitted = "uncommitted",
        /// The record has not been fetched yet.
        Pending = "pending",
        OverBudget = "over_budget",
        /// `--read-records` disallows the fetch.
        ReadsOff = "reads_off",
        /// The record's timestamp is absent, or contradicts its observed arrival time.
        BadTimestamp = "bad_timestamp",
        /// A broker's reply is undecodable, incomplete or too large.
        MalformedReply = "malformed_reply",
        /// A record batch is corrupt, or exceeds a decompression limit.
        UnreadableBatch = "unreadable_batch",
        Other = "other",
    }
}

impl std::error::Error for Reason {}

//! Corrects probed timestamps that contradict log order.
//!
//! A record arrived no earlier than the records before it, so its timestamp is raised to the
//! highest one before it. A lookup by timestamp returns the first such record in log order, which
//! allows a binary search that fetches no records. A single timestamp that is newer than those on
//! both sides of it is an outlier, and raises nothing.

mod rules;
mod search;

use std::mem::take;
use std::time::Duration;

use foldhash::HashMap;

use self::rules::TimestampRules;
use self::search::{Candidate, Search};
use crate::model::{LogPosition, Name, Offset, Partition, Probe, ProbeOutcome, Reason, Timestamp};

/// A request can name a partition only once, so each search of one partition takes a round trip.
const MAX_SEARCHES_PER_PARTITION: usize = 16;

type ProbeResults = Vec<(Probe, ProbeOutcome)>;

pub trait TimestampLookup {
    /// Returns the first offset of each partition whose timestamp is at or after the given one.
    fn find_offsets(
        &mut self,
        queries: &[(&LogPosition, Timestamp)],
    ) -> Vec<Result<Option<Offset>, Reason>>;
}

/// Corrects the outcomes of one fetch job. Each probe passed to `check_outcomes` is returned once,
/// by that call or by `finish_searches`.
pub struct TimestampCorrector {
    poll_interval: Duration,
    search_counts: HashMap<(Name, Partition), usize>,
    /// The searches that found a newer record before the probed one, with its offset.
    suspended: Vec<(Search, Offset)>,
}

impl TimestampCorrector {
    pub fn new(poll_interval: Duration) -> Self {
        Self {
            poll_interval,
            search_counts: HashMap::default(),
            suspended: Vec::new(),
        }
    }

    fn create_rules(&self, now: Timestamp) -> TimestampRules {
        let poll_interval = self.poll_interval;
        TimestampRules { now, poll_interval }
    }

    /// Returns the results that need no further fetch. `outcomes` are in priority order.
    pub fn check_outcomes(
        &mut self,
        lookup: &mut impl TimestampLookup,
        outcomes: impl IntoIterator<Item = (Probe, ProbeOutcome)>,
        now: Timestamp,
    ) -> ProbeResults {
        let rules = self.create_rules(now);
        let (mut results, mut candidates) = (Vec::new(), Vec::new());
        for (priority, (probe, outcome)) in outcomes.into_iter().enumerate() {
            let (true, ProbeOutcome::Records(runs)) = (probe.checks_order, &outcome) else {
                results.push((probe, outcome));
                continue;
            };
            let Some(base) = rules.select_timestamp(runs) else {
                // The next records may have valid successors, so they need probes of their own.
                let first = runs[0].slice_offsets(runs[0].first..runs[0].first + 1);
                let outcome = match probe.read_ahead {
                    true => outcome,
                    false => ProbeOutcome::Records(Vec::from_iter(first)),
                };
                results.push((probe, outcome));
                continue;
            };
            let is_own_and_recent =
                runs[0].get_first_timestamp() == Some(base) && now - base <= 2 * self.poll_interval;
            let candidate = Candidate {
                probe,
                runs: runs.clone(),
                base,
                priority,
            };
            match (is_own_and_recent, candidate.probe.predates_history) {
                (false, _) => candidates.push(candidate),
                (true, false) => results.push((candidate.probe, outcome)),
                (true, true) => {
                    let runs = candidate.correct_runs(rules, base, true);
                    results.push((candidate.probe, ProbeOutcome::Records(runs)));
                }
            }
        }

        // An active group's probe is repeated in the next poll where that may help.
        let mut skip_search = |search: Search, reason| match reason {
            Reason::Pending | Reason::NoLeader | Reason::Unreachable
                if !search.get_probe().is_inactive =>
            {
                results.extend(search.into_failures(reason))
            }
            _ => results.extend(search.into_results(rules, None)),
        };
        let mut searches = Search::plan_searches(candidates, rules);
        let exceeds_limit = |search: &mut Search| {
            let position = search.get_position();
            let key = (position.topic.clone(), position.partition);
            let search_count = self.search_counts.entry(key).or_default();
            *search_count += 1;
            *search_count > MAX_SEARCHES_PER_PARTITION
        };
        for search in searches.extract_if(.., exceeds_limit) {
            skip_search(search, Reason::Pending);
        }
        let mut ordered = Vec::new();
        for (search, result) in look_up_timestamps(lookup, searches, |search| search.lower_bound) {
            match result {
                Ok(Some(offset)) if search.is_preceded_by(offset) => {
                    self.suspended.push((search, offset))
                }
                Ok(_) => ordered.push(search),
                Err(reason) => skip_search(search, reason),
            }
        }
        results.extend((ordered.into_iter()).flat_map(|search| search.into_results(rules, None)));
        results
    }

    /// Returns a probe for each newer record that a lookup found, to test whether it is an outlier.
    pub fn plan_outlier_probes(&self) -> Vec<Probe> {
        Vec::from_iter(self.suspended.iter().map(|&(ref search, offset)| Probe {
            from: LogPosition {
                offset,
                ..search.get_position().clone()
            },
            read_ahead: false,
            predates_history: false,
            ..search.get_probe().clone()
        }))
    }

    /// Returns all remaining results. `outcomes` has one for each of `plan_outlier_probes`.
    pub fn finish_searches(
        &mut self,
        lookup: &mut impl TimestampLookup,
        outcomes: Vec<ProbeOutcome>,
        now: Timestamp,
    ) -> ProbeResults {
        let rules = self.create_rules(now);
        let (mut results, mut searches) = (Vec::new(), Vec::new());
        // A control record counts as an outlier too: it has the broker's time, and a mirrored record
        // has not.
        for ((search, _), outcome) in take(&mut self.suspended).into_iter().zip(outcomes) {
            match outcome {
                ProbeOutcome::Failed(reason) => results.extend(search.into_failures(reason)),
                ProbeOutcome::Records(runs)
                    if rules.select_timestamp(&runs) >= Some(search.lower_bound) =>
                {
                    searches.push(search)
                }
                _ => results.extend(search.into_results(rules, None)),
            }
        }

        // With a fast clock, the highest timestamp is no lower bound of an arrival time.
        let get_future = |_: &Search| now + rules.poll_interval;
        for (mut search, result) in look_up_timestamps(lookup, take(&mut searches), get_future) {
            match result {
                Ok(None) => searches.push(search),
                Ok(Some(_)) => {
                    search.trusts_log_order = false;
                    results.extend(search.into_results(rules, None));
                }
                Err(reason) => results.extend(search.into_failures(reason)),
            }
        }

        let get_midpoint =
            |search: &Search| search.find_midpoint(rules).unwrap_or(search.lower_bound);
        while !searches.is_empty() {
            for (mut search, result) in
                look_up_timestamps(lookup, take(&mut searches), get_midpoint)
            {
                match result {
                    Ok(Some(offset)) if search.is_preceded_by(offset) => {
                        search.lower_bound = get_midpoint(&search)
                    }
                    Ok(_) => search.upper_bound = get_midpoint(&search),
                    Err(reason) => {
                        results.extend(search.into_failures(reason));
                        continue;
                    }
                }
                let highest = search.lower_bound;
                match search.find_midpoint(rules) {
                    Some(_) => searches.push(search),
                    None => results.extend(search.into_results(rules, Some(highest))),
                }
            }
        }
        results
    }
}

/// Returns each of `searches` with the first offset whose timestamp is at least `get_timestamp`.
fn look_up_timestamps(
    lookup: &mut impl TimestampLookup,
    searches: Vec<Search>,
    get_timestamp: impl Fn(&Search) -> Timestamp,
) -> Vec<(Search, Result<Option<Offset>, Reason>)> {
    let queries = (searches.iter()).map(|search| (search.get_position(), get_timestamp(search)));
    let results = lookup.find_offsets(&Vec::from_iter(queries));
    searches.into_iter().zip(results).collect()
}

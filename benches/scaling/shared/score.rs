//! The results of the scalers, and the comparison of kfresh with the lag thresholds.

use std::iter;

use super::autoscaler::Scaler;
use super::workload::Shape;

#[derive(Clone, Copy, Default, Debug)]
pub struct Score {
    /// The seconds in which an unhandled record was older than the objective.
    pub late_seconds: u32,
    pub replica_seconds: u32,
    /// The number of changes of the replica count.
    pub change_count: u32,
}

impl Score {
    /// True for half of `other`'s late time at no higher cost, or half its cost with no more late
    /// time.
    pub fn meets_target(self, other: Self) -> bool {
        let (late, cost) = (self.late_seconds, self.replica_seconds);
        (2 * late <= other.late_seconds && cost <= other.replica_seconds)
            || (late <= other.late_seconds && 2 * cost <= other.replica_seconds)
    }

    fn format_cell(self) -> String {
        let minutes = f64::from(self.replica_seconds) / 60.0;
        format!("{} s, {minutes:.0}", self.late_seconds)
    }
}

pub struct Results(pub Vec<(Scaler, Shape, Score)>);

impl Results {
    /// Returns the total of `scaler` on `shapes`.
    pub fn sum_scores(&self, scaler: Scaler, shapes: &[Shape]) -> Score {
        let matching =
            (self.0.iter()).filter(|(other, shape, _)| *other == scaler && shapes.contains(shape));
        matching.fold(Score::default(), |sum, (_, _, score)| Score {
            late_seconds: sum.late_seconds + score.late_seconds,
            replica_seconds: sum.replica_seconds + score.replica_seconds,
            change_count: sum.change_count + score.change_count,
        })
    }

    /// Returns the threshold with the least late time, and among those the lowest cost.
    pub fn find_best_threshold(&self) -> Scaler {
        let thresholds = Scaler::ALL
            .into_iter()
            .filter(|&scaler| scaler != Scaler::Kfresh);
        let scores = thresholds.map(|scaler| (scaler, self.sum_scores(scaler, &Shape::ALL)));
        scores
            .min_by_key(|(_, score)| (score.late_seconds, score.replica_seconds))
            .unwrap()
            .0
    }

    /// Returns a Markdown table whose cells have the late time and the consumer-minutes.
    pub fn format_table(&self) -> String {
        let shapes = Shape::ALL.map(Shape::as_str).join(" | ");
        let mut table = format!("| Scaler | {shapes} | All | Scaling events | Target met |\n|");
        table += &"---|".repeat(Shape::ALL.len() + 4);
        let kfresh = self.sum_scores(Scaler::Kfresh, &Shape::ALL);
        for scaler in Scaler::ALL {
            let total = self.sum_scores(scaler, &Shape::ALL);
            let scores = Shape::ALL.map(|shape| self.sum_scores(scaler, &[shape]));
            let cells = scores.into_iter().chain(iter::once(total));
            let verdict = match scaler {
                Scaler::Kfresh => "",
                _ if kfresh.meets_target(total) => "yes",
                _ => "no",
            };
            table += &format!(
                "\n| {scaler} | {} | {} | {verdict} |",
                Vec::from_iter(cells.map(Score::format_cell)).join(" | "),
                total.change_count
            );
        }
        table
    }
}

//! The edges of a Kafka Streams application.

use foldhash::HashMap;

use crate::model::{Name, Topology};

/// The suffixes of the internal topics that carry records between subtopologies. The last two belong
/// to a foreign-key join. A changelog topic only restores state.
const REPARTITION_SUFFIXES: [&str; 3] = [
    "-repartition",
    "-subscription-registration-topic",
    "-subscription-response-topic",
];

/// Kafka Streams prefixes its internal topics with the application id, which is the group id.
pub fn is_repartition_topic(group: &str, topic: &str) -> bool {
    let name = (topic.strip_prefix(group)).filter(|name| name.starts_with('-'));
    name.is_some_and(|name| (REPARTITION_SUFFIXES.iter()).any(|suffix| name.ends_with(suffix)))
}

/// Returns the output topics of each input topic.
pub fn index_topology(topology: &Topology) -> HashMap<&Name, &[Name]> {
    let edges = topology.subtopologies.iter().flat_map(|subtopology| {
        (subtopology.input_topics.iter()).map(|topic| (topic, &*subtopology.output_topics))
    });
    edges.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repartition_topic_has_application_prefix_and_known_suffix() {
        for (topic, expected) in [
            ("app-KSTREAM-REPARTITION-0000000001-repartition", true),
            ("app-join-subscription-registration-topic", true),
            ("app-join-subscription-response-topic", true),
            ("app-counts-changelog", false),
            ("apple-counts-repartition", false),
            ("other-counts-repartition", false),
        ] {
            assert_eq!(is_repartition_topic("app", topic), expected, "{topic}");
        }
    }
}

//! The topologies of streams groups, from their coordinators.

use foldhash::HashMap;
use kafka_protocol::messages::streams_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{StreamsGroupDescribeRequest, TopicName};

use super::client::Client;
use super::request::to_protocol_string;
use crate::model::{BrokerId, Name, Subtopology, Topology};

/// Passes the id and topology of each of `groups` that has one to `on_result`. Errors are not
/// reported, because the description of the members reports the same ones.
pub async fn describe_topologies(
    client: &Client,
    groups: Vec<(BrokerId, Name)>,
    mut on_result: impl FnMut(&str, Topology),
) {
    let build_request = |batch: &[Name], version| {
        StreamsGroupDescribeRequest::default()
            .with_group_ids(batch.iter().map(|id| to_protocol_string(id)).collect())
            .with_include_topology_description(version >= 1)
    };
    client
        .send_to_brokers(groups, build_request, |_, reply| {
            for group in reply.iter().flat_map(|reply| &reply.body.groups) {
                if let Some(topology) = convert_topology(group) {
                    on_result(group.group_id.as_str(), topology);
                }
            }
        })
        .await;
}

/// The sink topics come from the description that the application pushes to a broker plugin
/// (KIP-1331). The coordinator itself knows only the source and repartition topics.
fn convert_topology(group: &DescribedGroup) -> Option<Topology> {
    let convert_name = |topic: &TopicName| Name::from(topic.as_str());
    let descriptions = (group.topology_description.iter())
        .flat_map(|description| &description.subtopologies)
        .map(|description| (&description.subtopology_id, &description.nodes));
    let nodes_by_id = HashMap::from_iter(descriptions);
    let subtopologies = group.topology.as_ref()?.subtopologies.as_ref()?;
    let subtopologies = subtopologies.iter().map(|subtopology| {
        let repartition_sources = subtopology.repartition_source_topics.iter();
        let inputs =
            (subtopology.source_topics.iter()).chain(repartition_sources.map(|topic| &topic.name));
        let repartition_sinks = &subtopology.repartition_sink_topics;
        // A description names a repartition topic without the application id.
        let is_external = |topic: &&TopicName| {
            let internal_name = format!("{}-{}", group.group_id.as_str(), topic.as_str());
            !(repartition_sinks.iter()).any(|sink| sink.as_str() == internal_name)
        };
        let sinks = (nodes_by_id.get(&subtopology.subtopology_id).into_iter())
            .flat_map(|nodes| nodes.iter().filter_map(|node| node.sink_topic.as_ref()))
            .filter(is_external);
        Subtopology {
            input_topics: inputs.map(convert_name).collect(),
            output_topics: sinks.chain(repartition_sinks).map(convert_name).collect(),
        }
    });
    Some(Topology {
        has_sink_topics: group.topology_description.is_some(),
        subtopologies: subtopologies.collect(),
    })
}

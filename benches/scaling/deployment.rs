//! The members of one group, which one scaler controls.

use crate::incidents::java::JavaHost;
use crate::incidents::settings::{MemberCommand, build_settings};
use crate::shared::autoscaler::{Autoscaler, Scaler};
use crate::topic::Topic;

pub struct Deployment<'a> {
    pub topic: &'a Topic,
    pub scaler: Scaler,
    pub group: String,
    pub autoscaler: Autoscaler,
    /// The ids of the running members, oldest first.
    member_ids: Vec<String>,
    started_count: u32,
    java: &'a JavaHost,
    brokers: &'a str,
}

impl<'a> Deployment<'a> {
    /// Starts the initial members.
    pub fn start(topic: &'a Topic, scaler: Scaler, java: &'a JavaHost, brokers: &'a str) -> Self {
        let mut deployment = Self {
            topic,
            scaler,
            group: format!("{}-{scaler}", topic.scenario.group),
            autoscaler: Autoscaler::new(),
            member_ids: Vec::new(),
            started_count: 0,
            java,
            brokers,
        };
        deployment.set_member_count(topic.scenario.member_count);
        deployment
    }

    /// Starts members, or stops the newest ones.
    pub fn set_member_count(&mut self, count: u32) {
        let count = count as usize;
        for id in self.member_ids.drain(count.min(self.member_ids.len())..) {
            self.java.send_command(&id, MemberCommand::Stop);
        }
        while self.member_ids.len() < count {
            self.started_count += 1;
            let id = format!("{}-{}", self.group, self.started_count);
            let mut settings = build_settings(self.brokers, &self.topic.scenario, &id);
            settings.insert("group", self.group.clone());
            self.java.start_member(&settings);
            self.member_ids.push(id);
        }
    }
}

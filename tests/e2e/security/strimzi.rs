//! The files in deploy/strimzi, against a broker with mutual TLS and an authorizer.

use serde_json::Value;

use super::broker::{
    CA, DESCRIBE_CONFIGS, DESCRIBE_GROUP, DESCRIBE_TOPIC, DESCRIBE_TRANSACTIONAL_ID, KAFKA,
    READ_TOPIC, Secured,
};

#[test]
fn acls_and_properties_of_recipe_are_sufficient() {
    let [user, values]: [Value; 2] = [
        include_str!("../../../deploy/strimzi/user.yaml"),
        include_str!("../../../deploy/strimzi/values.yaml"),
    ]
    .map(|text| serde_saphyr::from_str(text).unwrap());
    let mut acls = Vec::new();
    for rule in user["spec"]["authorization"]["acls"].as_array().unwrap() {
        let resource_type = rule["resource"]["type"].as_str().unwrap();
        acls.extend(
            rule["operations"]
                .as_array()
                .unwrap()
                .iter()
                .map(
                    |operation| match (resource_type, operation.as_str().unwrap()) {
                        ("group", "Describe") => DESCRIBE_GROUP,
                        ("topic", "Describe") => DESCRIBE_TOPIC,
                        ("topic", "DescribeConfigs") => DESCRIBE_CONFIGS,
                        ("topic", "Read") => READ_TOPIC,
                        ("transactionalId", "Describe") => DESCRIBE_TRANSACTIONAL_ID,
                        other => panic!("kfresh does not need {other:?}"),
                    },
                ),
        );
    }
    let secured = Secured::new();
    secured.grant_acls("CN=kfresh", "", &acls);

    let identity = CA.issue_certificate("kfresh");
    let mut config = values["config"].to_string();
    for (path, content) in [
        ("/etc/strimzi/ca/ca.crt", CA.to_pem()),
        ("/etc/strimzi/user/user.crt", identity.to_pem()),
        ("/etc/strimzi/user/user.key", identity.to_key_pem()),
    ] {
        config = config.replace(
            path,
            &secured
                .scenario
                .write_file(&path.replace('/', "-"), content),
        );
    }
    let kfresh = (secured.scenario.configure_kfresh())
        .brokers(&KAFKA.get_listener_address("MTLS"))
        .args([
            "--config",
            &secured.scenario.write_file("kfresh.yml", config),
        ]);
    secured.wait_for_lag_and_age(&kfresh.clone().start());
    kfresh.run(&["check"]).assert_success();
}

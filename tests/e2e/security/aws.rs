//! A failure of the workload's own AWS identity is reported.

use super::broker::Secured;
use super::mechanisms::assert_connection_fails;
use super::mock_server::{MockServer, format_response};

#[test]
fn web_identity_and_container_provider_errors_are_logged() {
    let secured = Secured::new();
    let empty_file = secured.scenario.write_file("aws-config", "");
    let kfresh = (secured.configure_kfresh("SASL", &secured.format_sasl_properties("AWS_MSK_IAM")))
        .env("AWS_REGION", "eu-west-1")
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("AWS_CONFIG_FILE", &empty_file)
        .env("AWS_SHARED_CREDENTIALS_FILE", &empty_file)
        .without_env("AWS_ACCESS_KEY_ID");

    let web_identity = (kfresh.clone())
        .env("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/fake")
        .env(
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            format!("{empty_file}.absent"),
        );
    let logs =
        assert_connection_fails(web_identity, "the web identity provider failed").read_logs();
    assert!(logs.contains("cannot read the file"), "{logs}");

    let server = MockServer::start(|_| format_response("403 Forbidden", ""));
    let container = kfresh.env(
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        format!("http://{}/", server.address),
    );
    let logs = assert_connection_fails(container, "the container provider failed").read_logs();
    assert!(logs.contains("not authorized"), "{logs}");
}

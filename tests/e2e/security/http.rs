//! TLS and basic authentication on the daemon's HTTP port, with `--web-config-file`.

use std::process::Command;

use crate::harness::pki::CertifiedKey;
use crate::harness::process::run_command;
use crate::harness::scenario::Scenario;

#[test]
fn web_config_protects_all_endpoints_except_health_probes() {
    let scenario = Scenario::new();
    let ca = CertifiedKey::create_ca("ca");
    let server = ca.issue_certificate("server");
    scenario.write_file("tls.crt", server.to_pem());
    scenario.write_file("tls.key", server.to_key_pem());
    let hash = bcrypt::hash("open-sesame", 4).unwrap();
    let config = scenario.write_file(
        "web.yml",
        format!("tls_server_config: {{cert_file: tls.crt, key_file: tls.key}}\nbasic_auth_users: {{ann: {hash}}}"),
    );
    run_command(
        Command::new("promtool").args(["check", "web-config", &config]),
        b"",
    )
    .assert_success();

    // `start` polls /readyz over plain HTTP without credentials.
    let kfresh = scenario
        .configure_kfresh()
        .args(["--web-config-file", &config])
        .start();
    let ca_file = scenario.write_file("ca", ca.to_pem());
    for path in ["/metrics", "/api/v1/groups"] {
        let url = format!("https://{}{path}", kfresh.address);
        for (login, status) in [("ann:open-sesame", "200"), ("ann:guess", "401")] {
            let mut curl = Command::new("curl");
            curl.args([
                "-sS",
                "--noproxy",
                "*",
                "-w",
                "%{http_code}",
                "--cacert",
                &ca_file,
                "-u",
                login,
                &url,
            ]);
            let reply = run_command(&mut curl, b"").assert_success().stdout;
            assert!(reply.ends_with(status), "{reply}");
        }
        assert_eq!(kfresh.get(path).status, 400);
    }
}

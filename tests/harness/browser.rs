//! Headless Chromium, driven through chromedriver.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use super::http;
use super::process::{Process, TempDirectory, find_free_port};
use super::time::{WAIT_TIMEOUT, retry_until_ok, wait_until};

pub const ENTER: char = '\u{e007}';

pub struct Browser {
    session: String,
    _driver: Process,
    _profile: TempDirectory,
}

impl Browser {
    pub fn start() -> Self {
        let port = find_free_port();
        let mut driver = Process::spawn(Command::new("chromedriver").arg(format!("--port={port}")));
        let base = format!("http://127.0.0.1:{port}");
        wait_until("chromedriver", || {
            driver.assert_running();
            http::is_ok(&format!("{base}/status"))
        });
        let profile = TempDirectory::new();
        let data = format!("--user-data-dir={}", profile.path().display());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            // With a pipe, Chromium exits when chromedriver does.
            "--remote-debugging-pipe",
            "--window-size=1280,600",
            &data,
        ];
        // Chromium does not run as root with the sandbox enabled.
        if profile.path().metadata().unwrap().uid() == 0 {
            flags.push("--no-sandbox");
        }
        let capabilities = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "WARNING" } });
        let session = post_command(
            &format!("{base}/session"),
            json!({ "capabilities": { "alwaysMatch": capabilities } }),
        );
        let session = format!("{base}/session/{}", session["sessionId"].as_str().unwrap());
        Self {
            session,
            _driver: driver,
            _profile: profile,
        }
    }

    #[track_caller]
    fn send_command(&self, name: &str, body: Value) -> Value {
        post_command(&format!("{}/{name}", self.session), body)
    }

    pub fn open_url(&self, url: &str) {
        self.send_command("url", json!({ "url": url }));
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn evaluate_script(&self, expression: &str) -> Value {
        self.send_command(
            "execute/sync",
            json!({ "script": format!("return {expression}"), "args": [] }),
        )
    }

    pub fn press_keys(&self, keys: &str) {
        let key_events = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        let key_events: Vec<_> = key_events.collect();
        self.send_command(
            "actions",
            json!({ "actions": [{ "type": "key", "id": "keyboard", "actions": key_events }] }),
        );
    }

    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        // The page's first frame hides the rows below the first screen.
        let script = format!("!document.querySelector('.first-frame') && ({condition})");
        if retry_until_ok(WAIT_TIMEOUT, || {
            (self.evaluate_script(&script) == true)
                .then_some(())
                .ok_or(())
        })
        .is_err()
        {
            let text = self.evaluate_script("document.body.innerText");
            panic!(
                "timed out waiting for {condition}\n{}\n{:?}",
                text.as_str().unwrap(),
                self.take_console_errors()
            );
        }
    }

    /// Waits until an element that matches `selector` has `text` in it.
    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        self.wait_until(&format!(
            "[...document.querySelectorAll({selector})].some(e => e.textContent.includes({text}))"
        ));
    }

    /// Returns the text of each element that matches `selector`.
    pub fn get_texts(&self, selector: &str) -> Vec<String> {
        let selector = json!(selector);
        let script = format!("[...document.querySelectorAll({selector})].map(e => e.textContent)");
        serde_json::from_value(self.evaluate_script(&script)).unwrap()
    }

    /// Waits until the elements that match `selector` have exactly the texts `expected`.
    #[track_caller]
    pub fn wait_for_texts(&self, selector: &str, expected: &[&str]) {
        let (selector, expected) = (json!(selector), json!(expected));
        self.wait_until(&format!(
            "JSON.stringify([...document.querySelectorAll({selector})].map(e => e.textContent)) \
             == JSON.stringify({expected})"
        ));
    }

    /// Clicks the first element that matches `selector` and has `text` in it, once it exists.
    #[track_caller]
    pub fn click_text(&self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        self.wait_until(&format!(
            "[...document.querySelectorAll({selector})].some(e => \
             e.textContent.includes({text}) && (e.focus(), e.click(), true))"
        ));
    }

    /// Selects the option `value` of the visible `select` element `id`, once it exists.
    #[track_caller]
    pub fn select_option(&self, id: &str, value: &str) {
        let option = json!(format!("#{id} option[value={}]", json!(value)));
        self.wait_until(&format!(
            "document.querySelector({option})?.parentNode.checkVisibility()"
        ));
        let query = json!({ "using": "css selector", "value": option });
        let element = self.send_command("element", query);
        let element_id = element.as_object().unwrap().values().next().unwrap();
        let command = format!("element/{}/click", element_id.as_str().unwrap());
        self.send_command(&command, json!({}));
    }

    /// Sends a command of the Chrome DevTools Protocol.
    pub fn send_devtools_command(&self, name: &str, parameters: Value) {
        self.send_command(
            "goog/cdp/execute",
            json!({ "cmd": name, "params": parameters }),
        );
    }

    pub fn emulate_phone(&self) {
        self.send_devtools_command(
            "Emulation.setDeviceMetricsOverride",
            json!({ "width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": false }),
        );
    }

    /// Drains console errors, failed requests and content security policy violations.
    pub fn take_console_errors(&self) -> Vec<Value> {
        self.send_command("se/log", json!({ "type": "browser" }))
            .as_array()
            .unwrap()
            .clone()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = http::delete(&self.session);
    }
}

#[track_caller]
fn post_command(url: &str, body: Value) -> Value {
    let response = http::post_json(url, &body).unwrap();
    assert_eq!(response.status, 200, "{body}: {}", response.text());
    response.json()["value"].take()
}

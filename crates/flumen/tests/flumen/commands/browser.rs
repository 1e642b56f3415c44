//! The report in headless Chromium.

use std::process::Command;

use serde_json::{Value, json};

use super::report::{self, MARKUP};
use super::running_program::RunningProgram;
use crate::project::TestProject;

/// A script that starts Chromium, with the DevTools protocol on standard input and output. Chromium
/// takes that on descriptors 3 and 4, and does not start as root with its sandbox.
const LAUNCH: &str = r#"[ "$(id -u)" = 0 ] && set -- --no-sandbox "$@"
exec "${CHROMIUM:-chromium}" --headless --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync \
    --remote-debugging-pipe "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;

/// A client of the DevTools protocol, whose messages are JSON that ends in a zero byte.
struct Browser {
    chromium: RunningProgram,
    /// The session of the tab that calls go to. Without one, they go to the browser itself.
    tab: Option<Value>,
    calls: u64,
    /// Every message so far that was no reply to a call.
    events: Vec<Value>,
}

impl Browser {
    /// Opens one of a project's files, and waits until it has loaded.
    fn open(project: &TestProject, page: &str) -> Self {
        let profile = project.root().join(".profile");
        let mut command = Command::new("sh");
        command
            .args(["-c", LAUNCH, "sh"])
            .arg(format!("--user-data-dir={}", profile.display()));
        let mut browser = Self {
            chromium: RunningProgram::start(command),
            tab: None,
            calls: 0,
            events: Vec::new(),
        };

        let created = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let target = json!({ "targetId": created["targetId"], "flatten": true });
        let mut attached = browser.call("Target.attachToTarget", target);
        browser.tab = Some(attached["sessionId"].take());
        for domain in ["Page", "Runtime", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call(
            "Emulation.setFocusEmulationEnabled",
            json!({ "enabled": true }),
        );
        browser.resize(1280);

        let url = format!("file://{}", project.root().join(page).display());
        browser.call("Page.navigate", json!({ "url": url }));
        let has_loaded = "document.readyState == 'complete' && location.protocol == 'file:'";
        while browser.value(has_loaded) != true {}
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(tab) = &self.tab {
            call["sessionId"] = tab.clone();
        }
        self.chromium.send(format!("{call}\0").as_bytes());
        loop {
            let text = self.chromium.read_until("\0");
            let mut message: Value = serde_json::from_str(text.trim_end_matches('\0')).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    /// The value of a JavaScript expression, once the page's pending handlers have run.
    #[track_caller]
    fn value(&mut self, expression: &str) -> Value {
        let expression = format!("new Promise(done => setTimeout(done)).then(() => {expression})");
        let mut result = self.call(
            "Runtime.evaluate",
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true }),
        );
        assert!(result["exceptionDetails"].is_null(), "{result}");
        result["result"]["value"].take()
    }

    fn press(&mut self, key: &str, code: u32, text: &str) {
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text }),
            );
        }
    }

    fn resize(&mut self, width: u32) {
        self.call(
            "Emulation.setDeviceMetricsOverride",
            json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false }),
        );
    }

    fn count(&self, event: &str) -> usize {
        self.events
            .iter()
            .filter(|message| message["method"] == event)
            .count()
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_report_of_200_flows_works_offline_by_keyboard_in_light_and_dark() {
    let project = report::project(196);
    project.flumen(&["report"]);
    let mut browser = Browser::open(&project, "flumen-report.html");
    let shown = "[...document.querySelectorAll('.flow:not([hidden]) > summary b')]
        .map(name => name.textContent)";
    let focused = "[document.activeElement.querySelector('b').textContent,
        document.activeElement.parentNode.open]";

    // The failure comes first, and unfolded.
    let names = browser.value(shown);
    let names = names.as_array().unwrap();
    assert_eq!(names.len(), 200);
    assert_eq!(names[0], "inverse");
    assert!(names.contains(&json!(format!("\"{MARKUP}"))));
    assert_eq!(
        browser.value("document.querySelector('.error').checkVisibility()"),
        true
    );
    assert_eq!(
        browser.value("document.querySelectorAll('.timeline rect').length > 0"),
        true
    );
    assert_eq!(browser.value("document.images.length"), 0);
    let overflowing = "[...document.querySelectorAll('.picture g > text:not(.caption)')]
        .filter(text => text.getBBox().x + text.getBBox().width
            > text.parentNode.querySelector('rect').width.baseVal.value)
        .length";
    assert_eq!(browser.value(overflowing), 0);

    browser.press("/", 191, "/");
    browser.call("Input.insertText", json!({ "text": "BLOCKED" }));
    assert_eq!(browser.value(shown), json!(["after"]));
    browser.press("Tab", 9, "");
    browser.press("Enter", 13, "\r");
    assert_eq!(browser.value(focused), json!(["after", true]));
    // On to the link to the flow that it needs.
    browser.press("Tab", 9, "");
    browser.press("Enter", 13, "\r");
    assert_eq!(browser.value(focused), json!(["inverse", true]));

    for (scheme, paper) in [("light", "rgb(255, 255, 255)"), ("dark", "rgb(13, 17, 23)")] {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
        assert_eq!(
            browser.value("getComputedStyle(document.body).backgroundColor"),
            paper
        );
    }
    browser.resize(400);
    assert_eq!(
        browser.value("document.documentElement.scrollWidth <= innerWidth"),
        true
    );

    // The only request is for the page itself, and nothing goes wrong in it.
    let events = [
        "Network.requestWillBeSent",
        "Runtime.exceptionThrown",
        "Log.entryAdded",
    ];
    assert_eq!(
        events.map(|event| browser.count(event)),
        [1, 0, 0],
        "{:?}",
        browser.events
    );
    browser.tab = None;
    browser.call("Browser.close", json!({}));
    browser.chromium.wait();
}

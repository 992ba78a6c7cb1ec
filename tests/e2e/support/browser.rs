//! Headless Chromium, driven over WebDriver.

use std::sync::{PoisonError, RwLockWriteGuard};

use serde_json::{Value, json};

use super::docker::NETWORKS;
use super::job::Job;
use super::lab::Lab;
use super::shell::{free_port, quoted, sh, wait_until};

pub struct Browser<'a> {
    lab: &'a Lab,
    session: String,
    _driver: Job,
    _turn: RwLockWriteGuard<'static, ()>,
}

fn post(lab: &Lab, url: &str, body: &Value) -> Value {
    let reply = sh(
        &lab.root,
        &format!(
            "curl -s --noproxy '*' --data-binary {} {url}",
            quoted(&body.to_string())
        ),
    );
    serde_json::from_str::<Value>(&reply).unwrap()["value"].take()
}

impl<'a> Browser<'a> {
    pub fn start(lab: &'a Lab) -> Self {
        let _turn = NETWORKS.write().unwrap_or_else(PoisonError::into_inner);
        let port = free_port();
        let driver = lab.spawn(&format!(
            "HOME={0} TMPDIR={0} exec chromedriver --port={port}",
            lab.root.display()
        ));
        wait_until("chromedriver", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        // It finds no host but this one, so it can call nobody of its own accord.
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted = json!({"capabilities": {"alwaysMatch": {"acceptInsecureCerts": true, "goog:chromeOptions": {"args": flags}}}});
        let made = post(lab, &format!("http://127.0.0.1:{port}/session"), &wanted);
        let session = format!(
            "http://127.0.0.1:{port}/session/{}",
            made["sessionId"].as_str().unwrap_or_else(|| panic!("{made}"))
        );
        Self {
            lab,
            session,
            _driver: driver,
            _turn,
        }
    }

    fn call(&self, path: &str, body: Value) -> Value {
        post(self.lab, &format!("{}/{path}", self.session), &body)
    }

    pub fn open(&self, url: &str) {
        assert_eq!(self.call("url", json!({"url": url})), Value::Null);
    }

    pub fn script(&self, script: &str) -> Value {
        self.call(
            "execute/sync",
            json!({"script": format!("return {script}"), "args": []}),
        )
    }

    #[track_caller]
    pub fn sees(&self, selector: &str, words: &str) {
        let text = || self.script(&format!("document.querySelector({})?.textContent", json!(selector)));
        wait_until(&format!("`{words}` in {selector}"), || {
            text().as_str().is_some_and(|text| text.contains(words))
        });
    }

    /// An element may be swapped for a newer one at any moment.
    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        wait_until(selector, || {
            let found = self.call("element", json!({"using": "css selector", "value": selector}));
            let element = found["element-6066-11e4-a52e-4f735466cecf"].as_str();
            element.is_some_and(|element| {
                self.call(&format!("element/{element}/{action}"), body.clone())
                    .is_null()
            })
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    /// Types into the element, and presses Enter.
    #[track_caller]
    pub fn enter(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({"text": text}));
        self.script(&format!("document.querySelector({}).focus()", json!(selector)));
        let press = ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": "\u{e007}"}));
        self.call(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": press}]}),
        );
    }

    /// Checks that the page fits a desktop and a phone. With `SCREENSHOTS` set to a folder, saves both there.
    pub fn looks_right(&self, name: &str) {
        let devtools =
            |command: &str, params: Value| self.call("goog/cdp/execute", json!({"cmd": command, "params": params}));
        for (width, scheme) in [(390, "dark"), (1100, "light")] {
            devtools(
                "Emulation.setDeviceMetricsOverride",
                json!({"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
            );
            devtools(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            );
            assert_eq!(
                self.script("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{name} is wider than {width}"
            );
            if let Ok(folder) = std::env::var("SCREENSHOTS") {
                let shot = devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true}));
                sh(
                    &self.lab.root,
                    &format!(
                        "base64 -d {} >{folder}/{name}-{width}.png",
                        self.lab.write("shot", shot["data"].as_str().unwrap())
                    ),
                );
                // Input that comes at once after a screenshot is lost.
                std::thread::sleep(std::time::Duration::from_secs(1));
            }
        }
    }
}

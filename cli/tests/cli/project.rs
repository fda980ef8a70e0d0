//! A folder with a `pokea.toml`, and the command run in it.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub const SHIPPED: &str = include_str!("../../../pokea.toml");

/// Keeps the SDK on this machine. Nothing can listen on port 0.
const NO_AWS: [(&str, &str); 5] = [
    ("AWS_ACCESS_KEY_ID", "test"),
    ("AWS_SECRET_ACCESS_KEY", "test"),
    ("AWS_REGION", "us-east-1"),
    ("AWS_ENDPOINT_URL", "http://127.0.0.1:0"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
];

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{self:?}");
        self
    }

    /// It ended in an error that has these words, and a fix.
    #[track_caller]
    pub fn fails_with(self, words: &str) -> Self {
        assert!(
            self.code == 2 && self.err.contains(words) && self.err.contains("help:"),
            "{self:?}"
        );
        self
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub struct Project(TempDir);

impl Project {
    pub fn new(config: &str) -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("pokea.toml", config);
        project
    }

    /// The shipped configuration, delivering to `url` with one quick retry.
    pub fn delivering_to(url: &str) -> Self {
        let destination = format!("{url:?}\nretries = [\"100ms\"]");
        Self::new(&SHIPPED.replace("\"http://127.0.0.1:0/demo\"", &destination))
    }

    /// With a source of each scheme, under the scheme's name.
    pub fn with_sources(schemes: &[(&str, pokea_verify::Scheme)]) -> Self {
        let mut config = "environment = 'test'\n".to_owned();
        for (name, scheme) in schemes {
            config += &format!("[sources.{name}]\nscheme = '{name}'\n");
            config.extend(scheme.signs_url().then_some("url = 'https://hooks.invalid/in'\n"));
            config.extend(scheme.signs_endpoint_id().then_some("endpoint_id = 'ep_1'\n"));
            let required = scheme.settings().filter(|(_, setting)| setting.is_required());
            config.extend(
                required.map(|(name, it)| format!("settings.{name} = {:?}\n", it.example())),
            );
        }
        Self::new(&config)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pokea"));
        command.args(arguments.split(' ')).current_dir(self.0.path()).env_clear();
        command.envs(NO_AWS);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.pipe("", arguments)
    }

    pub fn pipe(&self, input: impl AsRef<[u8]>, arguments: &str) -> Ran {
        let mut child = self.command(arguments).spawn().unwrap();
        // The command may have ended without reading.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        let output = child.wait_with_output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Ran { code: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Vec<Value> {
        self.run(&format!("{arguments} --json")).ok().lines()
    }

    /// Sends as a sender does: again after a 503, which a busy machine can earn.
    #[track_caller]
    pub fn send(&self, body: &str, arguments: &str) -> Value {
        let mut answer = Value::Null;
        eventually("an answer other than 503", || {
            let sent = self.pipe(body, &format!("send {arguments} --json"));
            answer = sent.lines().pop().unwrap_or_else(|| panic!("{sent:?}"));
            answer["status"] != 503
        });
        answer
    }

    /// The ids of the events that a filter finds, in alphabetical order.
    pub fn ids(&self, filter: &str) -> Vec<String> {
        let events = self.json(&format!("events list {filter}"));
        let mut ids: Vec<_> =
            events.iter().map(|it| it["id"].as_str().unwrap().to_owned()).collect();
        ids.sort();
        ids
    }

    pub fn wait_for(&self, state: &str, ids: &[&str]) {
        eventually(&format!("{ids:?} to be {state}"), || {
            self.ids(&format!("--state {state}")) == ids
        });
    }

    /// Starts a command whose output goes to the file `log`.
    pub fn spawn(&self, arguments: &str, log: &str) -> Running {
        let log = File::create(self.path(log)).unwrap();
        Running(
            self.command(arguments).stderr(log.try_clone().unwrap()).stdout(log).spawn().unwrap(),
        )
    }

    /// Starts `pokea dev`, whose output goes to `dev.log`.
    pub fn dev(&self) -> Running {
        let mut dev = self.spawn("dev --listen 127.0.0.1:0", "dev.log");
        eventually("`pokea dev` to listen", || {
            assert!(dev.0.try_wait().unwrap().is_none(), "{}", self.read("dev.log"));
            self.read("dev.log").contains("listening on")
        });
        dev
    }
}

/// Dropping it is `kill -9`.
pub struct Running(pub Child);

impl Running {
    /// Presses Ctrl-C, and gives the exit code.
    pub fn interrupt(mut self) -> Option<i32> {
        let id = self.0.id().to_string();
        assert!(Command::new("sh").args(["-c", "kill -INT $0", &id]).status().unwrap().success());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

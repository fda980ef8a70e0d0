//! Notices when `pokea.toml` changes, and passes on only a version that can run.

use std::{fs, time::Duration};

use anyhow::Result;
use pokea_delivery::Handlers;

use crate::{
    error,
    target::{Target, TargetArgs},
};

const POLL: Duration = Duration::from_millis(250);

pub struct ConfigWatch<'a> {
    args: &'a TargetArgs,
    /// The file's content when it was last checked, valid or not; `None` if it could not be read.
    judged: Option<Vec<u8>>,
}

impl<'a> ConfigWatch<'a> {
    /// Call this before the configuration is first read, so that no change goes unseen.
    pub fn new(args: &'a TargetArgs) -> Self {
        Self { args, judged: fs::read(args.config_path()).ok() }
    }

    /// Waits for the next valid configuration, and opens the inbox with it. An invalid
    /// configuration is reported once.
    pub async fn next(&mut self, handlers: &Handlers) -> Target {
        let mut last = self.judged.clone();
        loop {
            tokio::time::sleep(POLL).await;
            let now = fs::read(self.args.config_path()).ok();
            // An editor may be halfway through saving, so two polls must agree.
            if std::mem::replace(&mut last, now.clone()) != now || now == self.judged {
                continue;
            }
            self.judged = now;
            match self.open(handlers).await {
                Ok(target) => return target,
                Err(mistake) => {
                    error::report(&mistake);
                    tell!("The last good configuration stays in use.");
                }
            }
        }
    }

    async fn open(&self, handlers: &Handlers) -> Result<Target> {
        let target = self.args.open().await?;
        let problems = handlers.problems(target.config());
        if problems.is_empty() {
            Ok(target)
        } else {
            Err(pokea_local::Error::Settings(problems).into())
        }
    }
}

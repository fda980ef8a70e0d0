//! Tells the alarms' topic which source has fallen silent. A CloudWatch alarm cannot name it.

use std::env;

use aws_sdk_sns::Client;
use pokea_aws::unavailable;
use pokea_inbox::{Fault, Ledger, SourceHistories};

pub struct SilenceNotices {
    pub sns: Client,
    pub ledger: Ledger,
}

impl SilenceNotices {
    /// Runs a round, and sends a notice for each source whose silence has begun or ended. The alarm
    /// is raised even if a notice is lost.
    pub async fn around<T>(&self, round: impl Future<Output = T>) -> T {
        let ledger = &self.ledger;
        if ledger.config.sources.values().all(|source| source.expect_every.is_none()) {
            return round.await;
        }
        let before = ledger.source_histories().await;
        let result = round.await;
        if let Err(fault) = async { self.tell_changes(&before?).await }.await {
            ledger.report("notice", &fault);
        }
        result
    }

    async fn tell_changes(&self, before: &SourceHistories) -> Result<(), Fault> {
        let stack = env::var("POKEA_STACK").unwrap_or_default();
        for (name, history) in self.ledger.source_histories().await? {
            let state = match (before.get(&name).is_some_and(|it| it.silent), history.silent) {
                (false, true) => "has had no event for longer than its expect_every",
                (true, false) => "is no longer silent",
                _ => continue,
            };
            let message = format!("Pokea stack {stack}: source {name:?} {state}.");
            let publish = self.sns.publish().set_topic_arn(env::var("POKEA_ALARM_TOPIC").ok());
            let sent =
                publish.subject(format!("Pokea source {name}")).message(message).send().await;
            sent.map_err(|error| unavailable("SNS", &error))?;
        }
        Ok(())
    }
}

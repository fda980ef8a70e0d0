use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use serde_json::json;

use super::Common;
use crate::{console::Console, error::warn, output, target::Target};

const REREAD_FILE: Duration = Duration::from_secs(1);
const REREAD_STACK: Duration = Duration::from_secs(15);

/// Serve the web console, on this machine only
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea console --stack pokea
  pokea console --listen 127.0.0.1:8788")]
pub struct Args {
    /// A loopback address; port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let mut target = common.target.open().await?;
        target.identify_caller().await;
        let interrupted = pokea_local::interrupted();
        let console = crate::console::start(target.operator.clone(), self.listen, false).await?;
        if common.json {
            output::json(&json!({ "console": console.url() }))?;
        } else {
            say!("{}", console.url());
            tell!("Anyone on this machine who has that link can use it. Press Ctrl-C to stop.");
        }
        tokio::select! {
            () = interrupted => {}
            () = follow_config(&target, &console) => {}
        }
        Ok(())
    }
}

/// Reloads the configuration periodically, because a replay must use the current routes.
async fn follow_config(target: &Target, console: &Console) {
    let mut has_warned = false;
    loop {
        tokio::time::sleep(if target.args.stack.is_some() { REREAD_STACK } else { REREAD_FILE })
            .await;
        match target.args.config().await {
            Ok(config) if config.environment == target.config().environment => {
                console.switch_to(target.operator.with_config(config));
                has_warned = false;
            }
            _ if has_warned => {}
            _ => {
                let help =
                    "the console keeps the last one that it read; `pokea doctor` names the cause";
                warn("cannot read this environment's configuration", help);
                has_warned = true;
            }
        }
    }
}

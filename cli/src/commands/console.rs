use std::net::SocketAddr;

use anyhow::Result;
use serde_json::json;

use super::Common;
use crate::output;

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
        let console = crate::console::start(target.operator, self.listen, None).await?;
        if common.json {
            output::json(&json!({ "console": console.url() }))?;
        } else {
            say!("{}", console.url());
            tell!("Anyone on this machine who has that link can use it. Press Ctrl-C to stop.");
        }
        interrupted.await;
        Ok(())
    }
}

//! What every Lambda function starts with: its variables, its configuration and its ports.

use std::{
    env, fs, io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_config::SdkConfig;
use lambda_runtime::{Context, Diagnostic};
use pokea_inbox::{
    Config, Ledger, Telemetry,
    keys::KeyCache,
    ports::{Observer, Ports, System},
};

use crate::{
    Bucket, Logs, Secret, Table, WorkQueue,
    probe::Probes,
    sdk::{self, SdkSetupError, Timeouts},
};

/// The longest warm-up. It is short because a sender may be waiting for the cold start, and the
/// warm-up adds to the receiver's deadline.
const WARM_UP: Duration = Duration::from_millis(400);

/// The time that is kept for answering before Lambda ends an invocation.
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);

/// Why a function cannot do its work until it is deployed again. Its text is safe to log.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// The template did not set a variable.
    #[error("{0} is not set")]
    Variable(&'static str),
    /// The configuration is not where `POKEA_CONFIG` says.
    #[error("cannot read {0}, which POKEA_CONFIG names: {1}")]
    Unreadable(String, io::Error),
    /// The configuration has a mistake.
    #[error("{0}: {1}")]
    Invalid(String, String),
    /// The environment is part of each event's key, so a change would make every duplicate look
    /// new.
    #[error(
        "pokea.toml is for environment {file:?} and this stack for {stack:?}; deploy a stack for each"
    )]
    Environment {
        /// What the file says.
        file: String,
        /// What `POKEA_ENVIRONMENT` says.
        stack: String,
    },
    /// AWS cannot be reached.
    #[error(transparent)]
    Sdk(#[from] SdkSetupError),
}

impl SetupError {
    /// Logs and counts the error.
    pub fn report(&self, observer: &dyn Observer) {
        observer.observe(Telemetry::Fault { during: "setup", cause: &self.to_string() });
    }
}

/// A function that cannot be set up fails each invocation with this, where the caller can read it.
impl From<&SetupError> for Diagnostic {
    fn from(error: &SetupError) -> Self {
        Self { error_type: "Misconfigured".to_owned(), error_message: error.to_string() }
    }
}

/// A function's view of its stack.
pub struct Function {
    /// For further clients, which then share the connections.
    pub sdk: SdkConfig,
    /// The stack's records.
    pub ledger: Ledger,
}

impl Function {
    /// Reads the variables and the configuration. Makes no call.
    pub async fn from_env(logs: Arc<Logs>, timeouts: Timeouts) -> Result<Self, SetupError> {
        let config = read_config()?;
        let sdk = sdk::for_function(timeouts).await?;
        let ports = Ports {
            store: Arc::new(Table::new(&sdk, variable("POKEA_TABLE")?)),
            objects: Arc::new(Bucket::new(&sdk, variable("POKEA_BUCKET")?)),
            queue: Arc::new(WorkQueue::new(&sdk, variable("POKEA_QUEUE_URL")?)),
            host: Arc::new(System),
            observer: logs,
        };
        Ok(Self { sdk, ledger: Ledger::new(ports, Arc::new(config)) })
    }

    /// The sources' keys.
    pub fn source_keys(&self) -> Result<Arc<KeyCache>, SetupError> {
        self.keys("POKEA_SOURCE_SECRET")
    }

    /// The destinations' keys, which only the worker and the sweeper may read.
    pub fn destination_keys(&self) -> Result<Arc<KeyCache>, SetupError> {
        self.keys("POKEA_DESTINATION_SECRET")
    }

    /// SQS, EventBridge and Lambda as destinations.
    #[cfg(feature = "destinations")]
    pub fn destinations(&self) -> Result<crate::Destinations, SetupError> {
        // A queue's URL ends in its account and its name.
        let queue = variable("POKEA_QUEUE_URL")?;
        let account = queue.rsplit('/').nth(1).ok_or(SetupError::Variable("POKEA_QUEUE_URL"))?;
        Ok(crate::Destinations::new(&self.sdk, variable("POKEA_BUCKET")?, account))
    }

    /// The runs of `pokea doctor --probe`.
    pub fn probes(&self) -> Result<Probes, SetupError> {
        Ok(Probes {
            sdk: self.sdk.clone(),
            table: variable("POKEA_TABLE")?,
            bucket: variable("POKEA_BUCKET")?,
            queue_url: variable("POKEA_QUEUE_URL")?,
        })
    }

    /// Fetches the keys and connects to the table and the queue, side by side. A function has a
    /// whole CPU while it starts, and only a share of one later.
    ///
    /// Failures are ignored here. The first real call reports any failure that persists.
    pub async fn warm_up(&self, keys: &KeyCache) {
        let calls = async { tokio::join!(keys.current(), self.ledger.connect()) };
        let _ = tokio::time::timeout(WARM_UP, calls).await;
    }

    fn keys(&self, name: &'static str) -> Result<Arc<KeyCache>, SetupError> {
        let secret = Secret::new(&self.sdk, variable(name)?);
        Ok(Arc::new(KeyCache::new(Arc::new(secret), Arc::new(System))))
    }
}

/// How long an invocation may work.
pub fn time_left(context: &Context) -> Duration {
    // `cargo lambda watch` sends a length of time where Lambda sends an instant.
    let length = Duration::from_millis(context.deadline);
    let left = match length < Duration::from_hours(1) {
        true => length,
        false => context.deadline().duration_since(SystemTime::now()).unwrap_or_default(),
    };
    left.saturating_sub(TIME_TO_ANSWER)
}

fn variable(name: &'static str) -> Result<String, SetupError> {
    env::var(name).ok().filter(|value| !value.is_empty()).ok_or(SetupError::Variable(name))
}

fn read_config() -> Result<Config, SetupError> {
    let path = variable("POKEA_CONFIG")?;
    let text = fs::read_to_string(&path).map_err(|e| SetupError::Unreadable(path.clone(), e))?;
    let config = Config::parse(&text).map_err(|e| SetupError::Invalid(path, e.to_string()))?;
    match variable("POKEA_ENVIRONMENT") {
        Ok(stack) if stack != config.environment => {
            Err(SetupError::Environment { file: config.environment, stack })
        }
        _ => Ok(config),
    }
}

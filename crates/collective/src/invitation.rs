//! What a worker needs to know to join a job.

use std::fmt;
use std::time::Duration;

use tensorwood_base::warning::warn;
use tensorwood_base::{Result, bail, ensure, error};

/// How long a worker waits for others that are alive, unless it is told otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1800);

/// Where a job's tracker is, its token, and how one worker takes part.
#[derive(Clone, PartialEq, Eq)]
pub struct Invitation {
    /// The tracker's host.
    pub host: String,
    /// The tracker's port.
    pub port: u16,
    /// The job's secret.
    pub token: String,
    /// What messages call this worker. The tracker may [order](crate::Order) the workers by it.
    pub task: String,
    /// Where to listen for the others. By default, the address from which the tracker is reached.
    pub own_host: Option<String>,
    /// The port there; 0 for any.
    pub own_port: u16,
    /// How long to wait for another worker before the job fails.
    pub timeout: Duration,
    /// How many more times to try to reach the tracker.
    pub retries: u32,
}

impl Invitation {
    pub(crate) fn new(host: String, port: u16, token: String) -> Self {
        let (task, timeout) = (String::new(), DEFAULT_TIMEOUT);
        Self { host, port, token, task, own_host: None, own_port: 0, timeout, retries: 3 }
    }

    /// Reads the arguments of XGBoost's communicator, in either case. There is none if they name no
    /// tracker.
    ///
    /// # Errors
    ///
    /// If an argument is malformed. One that is unknown gets a warning.
    pub fn from_arguments(
        arguments: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Option<Self>> {
        fn number<T: std::str::FromStr>(name: &str, text: &str) -> Result<T> {
            text.parse().map_err(|_| error!("`{name}` cannot be `{text}`; give a whole number"))
        }

        let mut all = Self::new(String::new(), 0, String::new());
        for (name, text) in arguments {
            match &*name.to_lowercase() {
                "dmlc_communicator" => ensure!(
                    text == "rabit",
                    "the `{text}` communicator is not supported; leave out `{name}`"
                ),
                "dmlc_tracker_uri" => all.host = text,
                "dmlc_tracker_port" => all.port = number(&name, &text)?,
                "dmlc_token" => all.token = text,
                "dmlc_task_id" => all.task = text,
                "dmlc_worker_host" => all.own_host = Some(text),
                "dmlc_worker_port" => all.own_port = number(&name, &text)?,
                "dmlc_retry" => all.retries = number(&name, &text)?,
                "dmlc_timeout" => match number::<u32>(&name, &text)? {
                    0 => bail!("`{name}` is 1 or more seconds, since no worker waits for ever"),
                    seconds => all.timeout = Duration::from_secs(seconds.into()),
                },
                // The tracker knows the first, and only GPUs use the second.
                "n_workers" | "dmlc_nccl_path" => {}
                _ => warn(format!("the communicator has no argument `{name}`")),
            }
        }
        Ok((!all.host.is_empty()).then_some(all))
    }
}

/// It leaves out the token.
impl fmt::Debug for Invitation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Invitation({}:{})", self.host, self.port)
    }
}

//! `pokea dev` in a process of its own, and what Linux says that it uses.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    process::{Child, Command},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::{net::TcpStream, time::sleep};

/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

pub struct Dev {
    pub address: SocketAddr,
    process: Child,
}

impl Dev {
    /// Returns once it listens. Its line for each event goes to a file.
    pub async fn start(pokea: &Path, project: &Path) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let log = project.join("dev.log");
        let output = File::create(&log)?;
        let process = Command::new(pokea.canonicalize()?)
            .args(["dev", "--listen", &address.to_string()])
            .current_dir(project)
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()?;
        let mut dev = Self { address, process };
        while TcpStream::connect(address).await.is_err() {
            ensure!(dev.process.try_wait()?.is_none(), "{}", fs::read_to_string(&log)?);
            sleep(TICK).await;
        }
        Ok(dev)
    }

    /// In user and kernel mode together.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = self.read("stat")?;
        let times = stat.rsplit(") ").next().context("no name")?.split(' ').skip(11).take(2);
        Ok(TICK * times.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
    }

    pub fn peak_memory(&self) -> Result<String> {
        peak_memory(&self.process)
    }

    fn read(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(format!("/proc/{}/{name}", self.process.id()))?)
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub fn peak_memory(process: &Child) -> Result<String> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
    Ok(format!("{} MiB", peak.context("no peak")?.parse::<u64>()? / 1024))
}

/// The output of any other command, which must succeed.
pub fn run(pokea: &Path, project: &Path, arguments: &[&str]) -> Result<String> {
    let output =
        Command::new(pokea.canonicalize()?).args(arguments).current_dir(project).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Completes at Ctrl-C or SIGTERM. It listens from this call on, so call it inside the runtime.
#[cfg(unix)]
pub fn interrupted() -> impl Future<Output = ()> {
    use tokio::signal::unix::{SignalKind, signal};

    let [mut interrupt, mut terminate] = [SignalKind::interrupt(), SignalKind::terminate()]
        .map(|kind| signal(kind).expect("a process may handle these two signals"));
    async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// Completes at Ctrl-C.
#[cfg(not(unix))]
pub async fn interrupted() {
    tokio::signal::ctrl_c().await.expect("a process may handle Ctrl-C");
}

/// Completes at Ctrl-Z, which from this call on no longer stops the process.
pub async fn suspended() {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};

        let kind = SignalKind::from_raw(libc::SIGTSTP);
        signal(kind).expect("a process may handle this signal").recv().await;
    }
    #[cfg(not(unix))]
    std::future::pending().await
}

//! The two ways to wait for a disk without holding up the shared runtime.

use std::io;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// Runs a short job that blocks. The job finishes even if its caller is cancelled.
pub async fn off_runtime<T: Send + 'static>(job: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = Handle::current();
    match tokio::task::spawn_blocking(move || runtime.block_on(job)).await.map_err(|error| error.try_into_panic()) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Sockets that can change runtimes.
pub trait Movable: Sized + Send + 'static {
    fn move_here(self) -> io::Result<Self>;
}

/// Gives a stream a thread and a runtime to itself, and brings it back afterwards.
///
/// There it calls the disk directly, which holds up nobody else and costs no hand-off per packet.
/// The limit on connections also limits these threads.
pub async fn on_own_thread<S: Movable, T: Send + 'static>(
    stream: S,
    job: impl AsyncFnOnce(&mut S) -> T + Send + 'static,
) -> io::Result<(S, T)> {
    let home = Handle::current();
    let (mut finished, outcome) = oneshot::channel();
    std::thread::Builder::new().name("stream".into()).spawn(move || {
        let work = || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let (stream, output) = runtime.block_on(async {
                let mut stream = stream.move_here()?;
                let output = tokio::select! {
                    biased;
                    output = job(&mut stream) => output,
                    () = finished.closed() => return Err(io::Error::other("the datanode is stopping")),
                };
                Ok((stream, output))
            })?;
            let _home = home.enter();
            Ok((stream.move_here()?, output))
        };
        let outcome = work();
        let _ = finished.send(outcome);
    })?;
    outcome.await.map_err(io::Error::other)?
}

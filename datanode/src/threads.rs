//! The ways to wait for a disk without holding up the shared runtime.

use std::io;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

/// A background job that takes this long is being starved. Repair cannot wait for a machine to fall idle,
/// so jobs then get the ordinary priority for a while.
const STARVATION: Duration = Duration::from_secs(1);
const RELIEF: Duration = Duration::from_secs(15);

/// Runs a short job that blocks. The job finishes even if its caller is cancelled.
pub async fn off_runtime<T: Send + 'static>(job: impl Future<Output = T> + Send + 'static) -> T {
    run_in_pool_of(&Handle::current(), job).await
}

/// Like [`off_runtime`], but with only the CPU and disk time that nobody else wants.
/// The job must hold no lock that a client may wait for.
pub async fn in_background<T: Send + 'static>(job: impl Future<Output = T> + Send + 'static) -> T {
    // Only its pool of threads is used. A thread that has lowered its priority may not raise it again.
    static POOL: LazyLock<Runtime> = LazyLock::new(|| {
        let pool = Builder::new_current_thread().thread_name("background").on_thread_start(lower_priority).build();
        pool.expect("a runtime without drivers needs nothing from the system")
    });
    static STARVED_AT: Mutex<Option<Instant>> = Mutex::new(None);

    if STARVED_AT.lock().is_some_and(|time| time.elapsed() < RELIEF) {
        return off_runtime(job).await;
    }
    let mut outcome = std::pin::pin!(run_in_pool_of(POOL.handle(), job));
    match tokio::time::timeout(STARVATION, &mut outcome).await {
        Ok(outcome) => outcome,
        Err(_) => {
            *STARVED_AT.lock() = Some(Instant::now());
            outcome.await
        }
    }
}

/// On Linux, both calls affect only the calling thread.
fn lower_priority() {
    const IOPRIO_WHO_PROCESS: libc::c_long = 1;
    const IOPRIO_IDLE: libc::c_long = 3 << 13;
    // SAFETY: the only pointer is to a `sched_param` that outlives the call, and for which zeros are valid.
    let outcomes = unsafe {
        [
            libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed()).into(),
            libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0 as libc::c_long, IOPRIO_IDLE),
        ]
    };
    if outcomes != [0; 2] {
        tracing::debug!(error = %io::Error::last_os_error(), "cannot lower a thread's priority");
    }
}

async fn run_in_pool_of<T: Send + 'static>(pool: &Handle, job: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = Handle::current();
    match pool.spawn_blocking(move || runtime.block_on(job)).await.map_err(|error| error.try_into_panic()) {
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

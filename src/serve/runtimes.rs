//! The runtimes that a server has beside its main one. They last as long as the process.

use std::io;

use tokio::runtime::{Builder, Handle};

/// How many threads serve connections. The other cores are for raft's threads and the tick runners.
pub fn io_threads() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2))
}

/// A thread for raft, leases and commits, so that no flood of callers can make them late.
pub fn control() -> io::Result<Handle> {
    thread("control")
}

pub fn thread(name: &str) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name(name.into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

/// Threads for players' connections, so that no call between nodes waits behind thousands of writes to sockets.
pub fn players() -> io::Result<&'static Handle> {
    let runtime = Builder::new_multi_thread()
        .worker_threads(io_threads())
        .thread_name("players")
        .enable_all()
        .build()?;
    Ok(Box::leak(Box::new(runtime)).handle())
}

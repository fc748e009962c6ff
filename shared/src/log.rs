//! Standard error for a process that must not wait for it.
//!
//! Lines go through a bounded queue to a thread of their own. While nothing reads them, they are dropped and counted.

use std::{
    io::{self, Write},
    sync::{
        LazyLock, OnceLock,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, SyncSender},
    },
    time::Duration,
};

use prometheus_client::metrics::counter::Counter;

const QUEUED_LINES: usize = 4096;
/// The longest that an exit waits for whoever reads the log.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

pub static DROPPED: LazyLock<Counter> = LazyLock::new(Counter::default);
static QUEUE: OnceLock<SyncSender<Item>> = OnceLock::new();
static CLOSED: AtomicBool = AtomicBool::new(false);

enum Item {
    Line(Vec<u8>),
    /// The last line, and whom to tell once it is out.
    Last(Vec<u8>, mpsc::Sender<()>),
}

/// An error as a line of the JSON log, for where `tracing` cannot be used.
pub fn json_error(message: &str) -> String {
    let now = std::time::UNIX_EPOCH + Duration::from_millis(crate::system::wall_clock());
    let timestamp = humantime::format_rfc3339_micros(now).to_string();
    format!("{}\n", serde_json::json!({ "timestamp": timestamp, "level": "ERROR", "message": message }))
}

/// Starts the thread that writes the log. [`Writer`] and panics then go through its queue.
pub fn start(json: bool) {
    QUEUE.get_or_init(|| {
        let (queue, items) = mpsc::sync_channel(QUEUED_LINES);
        std::thread::spawn(move || {
            for item in items {
                match item {
                    Item::Line(line) => drop(io::stderr().write_all(&line)),
                    Item::Last(line, done) => return drop((io::stderr().write_all(&line), done.send(()))),
                }
            }
        });
        std::panic::set_hook(Box::new(move |panic| {
            let (thread, backtrace) = (std::thread::current(), std::backtrace::Backtrace::capture());
            let captured = backtrace.status() == std::backtrace::BacktraceStatus::Captured;
            let backtrace = if captured { backtrace.to_string() } else { String::new() };
            let name = thread.name().unwrap_or_default();
            let text = format!("thread '{name}' {panic}\n{backtrace}");
            let _ = Writer.write(if json { json_error(text.trim_end()) } else { text }.as_bytes());
            if name == "main" {
                finish(String::new());
            }
        }));
        queue
    });
}

/// Call as the process exits. Threads that still run log no more, so this is its last line.
pub fn finish(last_line: String) {
    let Some(queue) = QUEUE.get().cloned() else { return drop(io::stderr().write_all(last_line.as_bytes())) };
    CLOSED.store(true, Ordering::SeqCst);
    let (done, written) = mpsc::channel();
    std::thread::spawn(move || queue.send(Item::Last(last_line.into(), done)).is_ok());
    let _ = written.recv_timeout(EXIT_LIMIT);
}

/// Queues each write as one line of the log.
pub struct Writer;

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let queue = QUEUE.get().filter(|_| !CLOSED.load(Ordering::SeqCst));
        if queue.is_none_or(|queue| queue.try_send(Item::Line(line.into())).is_err()) {
            DROPPED.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

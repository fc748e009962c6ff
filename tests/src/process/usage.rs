//! What a process uses, as Linux tells it.

use std::{fs, os::unix::fs::MetadataExt, path::Path, time::Duration};

use anyhow::{Context, Result};

/// The CPU time that a process has used, over all of its threads.
pub fn cpu(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit_once(") ").context("no fields")?.1.split(' ');
    let hundredths: u64 = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?;
    Ok(Duration::from_millis(hundredths * 10))
}

pub fn resident_megabytes(pid: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

/// A file that goes while it is being counted counts for nothing.
pub fn disk_megabytes(path: &Path) -> f64 {
    let own = fs::metadata(path).map_or(0.0, |file| file.blocks() as f64 * 512.0 / 1e6);
    own + fs::read_dir(path)
        .into_iter()
        .flatten()
        .flatten()
        .map(|file| disk_megabytes(&file.path()))
        .sum::<f64>()
}

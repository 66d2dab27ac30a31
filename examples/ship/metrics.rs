//! `--metrics`: a text file for Prometheus, such as its node exporter collects.

#[cfg(feature = "metrics")]
pub use file::export;

#[cfg(not(feature = "metrics"))]
pub fn export<I, L, P>(_: std::path::PathBuf, _: I, _: &L, _: &P) -> crate::Result<()> {
    Err("--metrics needs a build with `--features epoll,metrics`".into())
}

#[cfg(feature = "metrics")]
mod file {
    use std::io::{self, Read};
    use std::os::unix::fs::MetadataExt;
    use std::path::{Path, PathBuf};
    use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
    use std::{fs, process, thread, time::Duration};

    use metrics_exporter_prometheus::PrometheusBuilder;
    use postlude::{AnyPool, EventLoop, Metrics};

    use crate::{Result, warn};

    const HEADER: &[u8] = b"# HELP postlude_";

    /// Dropping it writes the file for the last time.
    pub struct Export(Option<(mpsc::Sender<()>, thread::JoinHandle<()>)>);

    /// It has a thread, so that it shows a loop that is stuck, and a slow disk holds up no line.
    pub fn export(
        path: PathBuf,
        input: Option<PathBuf>,
        event_loop: &EventLoop,
        pool: &impl AnyPool,
    ) -> Result<Export> {
        // It may be a log, named here by mistake.
        let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        if path.exists() && identity(&path) == identity(&input.unwrap_or("/dev/stdin".into())) {
            return Err(format!("{} is the input", path.display()).into());
        } else if path.is_file() && !is_ours(&path).unwrap_or(true) {
            return Err(format!("{} holds something other than metrics", path.display()).into());
        }
        let exporter = PrometheusBuilder::new().install_recorder()?;
        let mut metrics = Metrics::new(event_loop, "ship");
        let listing = event_loop.name_pool(pool, "lines");
        let mut write = move || {
            metrics.publish();
            replace(&path, &exporter.render())
                .map_err(|cause| format!("cannot write {}: {cause}", path.display()))
        };
        write()?;
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let (_listing, mut goes_on, mut has_failed) = (listing, true, false);
            while goes_on {
                goes_on = stopped.recv_timeout(Duration::from_secs(1)) == Err(Timeout);
                has_failed = write().map_err(|why| (!has_failed).then(|| warn(why))).is_err();
            }
        });
        Ok(Export(Some((stop, thread))))
    }

    fn is_ours(path: &Path) -> io::Result<bool> {
        let mut start = Vec::new();
        fs::File::open(path)?.take(HEADER.len() as u64).read_to_end(&mut start)?;
        Ok(HEADER.starts_with(&start))
    }

    /// It renames a draft into place, so that no reader finds half a file.
    fn replace(path: &Path, text: &str) -> Result<()> {
        if fs::symlink_metadata(path).is_ok_and(|it| !it.is_file()) {
            return Err("it is not a regular file".into());
        }
        let draft = path.with_extension(format!("{}.tmp", process::id()));
        let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, path));
        Ok(written.inspect_err(|_| _ = fs::remove_file(&draft))?)
    }

    impl Drop for Export {
        fn drop(&mut self) {
            self.0.take().map(|(stop, thread)| stop.send(()).map(|()| thread.join()));
        }
    }
}

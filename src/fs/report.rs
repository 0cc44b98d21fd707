//! Output, errors and the exit code. As in Hadoop, a failure on one path does not stop the others.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, Stdout, Write};
use std::process::ExitCode;

use anyhow::{Error, Result, anyhow};

use crate::process;

/// Shells report a death by signal as this plus the signal's number.
const SIGNAL_EXIT_BASE: u8 = 128;

/// Ends the whole command.
#[derive(Debug)]
pub enum Stop {
    Output(io::Error),
    Signal(u8),
}

impl Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Output(error) => write!(f, "cannot write to standard output: {error}"),
            Self::Signal(_) => f.write_str("interrupted"),
        }
    }
}

impl std::error::Error for Stop {}

/// A failure on one path, in Hadoop's form: ``` `/a': No such file or directory ```.
pub fn fault(path: impl Display, problem: impl Display) -> Error {
    anyhow!("`{path}': {problem}")
}

pub struct Report {
    command: &'static str,
    pub output: BufWriter<Stdout>,
    failed: bool,
}

impl Report {
    pub fn new(command: &'static str) -> Self {
        Self { command, output: BufWriter::new(io::stdout()), failed: false }
    }

    pub fn line(&mut self, line: impl Display) -> Result<()> {
        Ok(writeln!(self.output, "{line}").map_err(Stop::Output)?)
    }

    /// Reports a failure on one path, and passes on one that every other path would meet too.
    pub fn absorb<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is::<Stop>() => Err(error),
            Err(error) if matches!(error.downcast_ref(), Some(trimaran_client::Error::Unavailable(_))) => Err(error),
            Err(error) => {
                self.fail(&error);
                Ok(None)
            }
        }
    }

    pub async fn for_each(
        &mut self,
        paths: &[String],
        mut action: impl AsyncFnMut(&str, &mut Self) -> Result<()>,
    ) -> Result<()> {
        for path in paths {
            let result = action(path, self).await;
            self.absorb(result)?;
        }
        Ok(())
    }

    fn fail(&mut self, error: &Error) {
        // Keeps the two streams in order on a terminal. `finish` reports a flush that fails.
        let _ = self.output.flush();
        process::complain(format_args!("{}: {}", self.command, process::explain(error)));
        self.failed = true;
    }

    pub fn finish(mut self, result: Result<()>) -> ExitCode {
        if let Err(error) = result.and_then(|()| Ok(self.output.flush().map_err(Stop::Output)?)) {
            match error.downcast_ref() {
                // The reader has all that it wants, as with `| head`.
                Some(Stop::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
                Some(Stop::Signal(number)) => return ExitCode::from(SIGNAL_EXIT_BASE + number),
                _ => self.fail(&error),
            }
        }
        if self.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

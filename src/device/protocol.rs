//! The messages between sxir and a worker.
//!
//! Requests go to the worker's standard input, and replies come from its standard output. Each message is its
//! length and then its postcard encoding.

use std::io::{self, BufRead, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::driver::Listed;
use super::error::JobError;
use super::{Done, Job};

/// A worker writes this line once it alone can write to its standard output. Anything before it is from a wrapper
/// script, or from a library that printed while the process was loaded.
pub(super) const GREETING: &[u8] = b"\0sxir worker\n";

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    List,
    Run { device: usize, job: Box<Job> },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Devices(Vec<Listed>),
    Done(Done),
    Error(JobError),
}

pub(super) fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    stream.write_all(&(bytes.len() as u64).to_le_bytes())?;
    stream.write_all(&bytes)?;
    stream.flush()
}

pub(super) fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    stream.read_exact(&mut length)?;
    let mut bytes = Vec::new();
    stream.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// Discards everything up to the end of the greeting.
pub(super) fn skip_greeting(stream: &mut impl BufRead) -> io::Result<()> {
    let mut line = Vec::new();
    while !line.ends_with(GREETING) {
        line.clear();
        if stream.read_until(b'\n', &mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

//! The one step that every operation is made of: each worker sends some bytes to each other.

use std::io::{self, IoSlice, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use tensorwood_base::{Error, interrupt};

use crate::control::Control;
use crate::wait::{Stopwatch, Watch, is_not_ready};

/// How long to look for bytes before sleeping. Workers in step are seldom further apart.
const SPIN: Duration = Duration::from_micros(200);

/// The purpose of the bytes that follow, and their number.
type Header = [u64; 2];
const HEADER: usize = size_of::<Header>();

/// Why an exchange did not end.
pub(crate) enum Fault {
    /// The connection to this rank has ended.
    Lost(usize),
    /// These ranks have kept us waiting for the whole time-out.
    Stalled(Vec<usize>),
    /// This rank is doing something else.
    Astray(usize),
    Other(Error),
}

/// A connection to another worker.
struct Link {
    stream: TcpStream,
    /// The bytes of this exchange that have gone and come, headers included.
    sent: usize,
    received: usize,
    header: Header,
    /// It only grows, so its start is the message.
    inbox: Vec<u8>,
}

impl Link {
    fn has_more_to_read(&self) -> bool {
        self.received < HEADER || self.received < HEADER + self.header[1] as usize
    }

    fn write(&mut self, purpose: u64, bytes: &[u8]) -> io::Result<()> {
        let header: Header = [purpose, bytes.len() as u64];
        while self.sent < HEADER + bytes.len() {
            let head = &bytemuck::bytes_of(&header)[self.sent.min(HEADER)..];
            let body = &bytes[self.sent.saturating_sub(HEADER)..];
            self.sent += self.stream.write_vectored(&[head, body].map(IoSlice::new))?;
        }
        Ok(())
    }

    fn read(&mut self, purpose: u64) -> io::Result<()> {
        while self.has_more_to_read() {
            let room = match self.received.checked_sub(HEADER) {
                None => &mut bytemuck::bytes_of_mut(&mut self.header)[self.received..],
                Some(at) => {
                    let length = self.header[1] as usize;
                    self.inbox.resize(self.inbox.len().max(length), 0);
                    &mut self.inbox[at..length]
                }
            };
            match self.stream.read(room)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => self.received += count,
            }
            if self.received == HEADER && self.header[0] != purpose {
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
        Ok(())
    }
}

pub(crate) struct Mesh {
    /// By rank, with none at our own.
    links: Vec<Option<Link>>,
    timeout: Duration,
    pub bytes_sent: u64,
}

impl Mesh {
    /// The streams must not block.
    pub fn new(streams: Vec<Option<TcpStream>>, timeout: Duration) -> Self {
        let link =
            |stream| Link { stream, sent: 0, received: 0, header: [0; 2], inbox: Vec::new() };
        let links = streams.into_iter().map(|stream| stream.map(link)).collect();
        Self { links, timeout, bytes_sent: 0 }
    }

    /// Ends the connections, although something may go on holding the group.
    pub fn close(&mut self) {
        self.links.clear();
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Sends each other rank what `outgoing` gives for it, and receives what it sends. All must
    /// have one `purpose`.
    pub fn exchange<'a>(
        &mut self,
        control: &Control,
        purpose: u64,
        outgoing: &dyn Fn(usize) -> &'a [u8],
    ) -> Result<(), Fault> {
        self.links.iter_mut().flatten().for_each(|link| (link.sent, link.received) = (0, 0));
        let (mut idle, mut moved) = (Stopwatch::start(), 0);
        loop {
            let (mut watch, mut awaited, before) = (Watch::default(), Vec::new(), moved);
            moved = 0;
            for (rank, link) in self.links.iter_mut().enumerate() {
                let Some(link) = link else { continue };
                let is_pending = |outcome: io::Result<()>| match outcome {
                    Ok(()) => Ok(false),
                    Err(cause) if is_not_ready(&cause) => Ok(true),
                    Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                        Err(Fault::Astray(rank))
                    }
                    Err(_) => Err(Fault::Lost(rank)),
                };
                let writes = is_pending(link.write(purpose, outgoing(rank)))?;
                let reads = is_pending(link.read(purpose))?;
                if reads || writes {
                    watch.add(&link.stream, reads, writes);
                    awaited.push(rank);
                }
                moved += link.sent + link.received;
            }
            if awaited.is_empty() {
                self.bytes_sent += self.links.iter().flatten().map(|l| l.sent as u64).sum::<u64>();
                return Ok(());
            }
            if moved > before {
                idle = Stopwatch::start();
            }
            match idle.read() {
                idle if idle < SPIN => std::thread::yield_now(),
                idle if idle > self.timeout => return Err(Fault::Stalled(awaited)),
                _ => {
                    control.check().and_then(|()| interrupt::poll()).map_err(Fault::Other)?;
                    watch.wait();
                }
            }
        }
    }

    /// What each rank sent in the last exchange; none for our own.
    pub fn received(&self) -> impl Iterator<Item = Option<&[u8]>> {
        self.links.iter().map(|link| link.as_ref().map(|l| &l.inbox[..l.header[1] as usize]))
    }
}

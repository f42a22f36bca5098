//! What the tracker and the workers say to each other, apart from data.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::wait::{Stopwatch, TICK, Watch, is_not_ready};

/// No message comes near this, so a stranger cannot make us hold more.
const LONGEST: usize = 1 << 24;

/// Messages are short, so a reader that takes none for this long is as good as gone.
const LONGEST_SEND: Duration = Duration::from_secs(5);

/// A worker, as the others know it.
#[derive(Clone, Debug)]
pub(crate) struct Peer {
    /// What its caller calls it; perhaps nothing.
    pub task: String,
    pub address: SocketAddr,
}

impl Peer {
    /// How messages refer to it.
    pub fn name(&self, rank: usize) -> String {
        match &*self.task {
            "" => format!("worker {rank} ({})", self.address),
            task => format!("worker {rank} ({task})"),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Message {
    /// To the tracker, with how long the worker may be silent.
    Arrive(Peer, Duration),
    /// To a worker: its rank, and everybody.
    Roll(usize, Vec<Peer>),
    /// From one worker to another, with its rank.
    Call(usize),
    Beat,
    Print(String),
    /// The sender's connection to this rank has ended.
    Lost(usize),
    /// To the tracker, why the job must end; from it, why the job has.
    Fail(String),
    Leave,
}

impl Message {
    fn words(&self) -> Vec<String> {
        let of_peer = |peer: &Peer| [peer.task.clone(), peer.address.to_string()];
        let (kind, rest) = match self {
            Self::Arrive(peer, silence) => {
                ("arrive", [&of_peer(peer)[..], &[silence.as_millis().to_string()]].concat())
            }
            Self::Roll(rank, peers) => (
                "roll",
                [rank.to_string()].into_iter().chain(peers.iter().flat_map(of_peer)).collect(),
            ),
            Self::Call(rank) => ("call", vec![rank.to_string()]),
            Self::Beat => ("beat", Vec::new()),
            Self::Print(text) => ("print", vec![text.clone()]),
            Self::Lost(rank) => ("lost", vec![rank.to_string()]),
            Self::Fail(reason) => ("fail", vec![reason.clone()]),
            Self::Leave => ("leave", Vec::new()),
        };
        [kind.into()].into_iter().chain(rest.iter().map(|word| word.replace('\0', "\\0"))).collect()
    }

    fn parse(text: &str) -> Option<Self> {
        let peer = |task: &str, address: &str| {
            Some(Peer { task: task.into(), address: address.parse().ok()? })
        };
        Some(match text.split('\0').collect::<Vec<_>>()[..] {
            ["arrive", task, address, silence] => {
                Self::Arrive(peer(task, address)?, Duration::from_millis(silence.parse().ok()?))
            }
            ["roll", rank, ref peers @ ..] => {
                let peers = peers.as_chunks().0.iter().map(|[task, address]| peer(task, address));
                let peers: Vec<_> = peers.collect::<Option<_>>()?;
                Self::Roll(rank.parse().ok().filter(|&rank| rank < peers.len())?, peers)
            }
            ["call", rank] => Self::Call(rank.parse().ok()?),
            ["beat"] => Self::Beat,
            ["print", text] => Self::Print(text.into()),
            ["lost", rank] => Self::Lost(rank.parse().ok()?),
            ["fail", reason] => Self::Fail(reason.into()),
            ["leave"] => Self::Leave,
            _ => return None,
        })
    }
}

/// A connection that carries messages, and never blocks to read.
pub(crate) struct Line {
    pub stream: TcpStream,
    /// What has come of the next message.
    received: Vec<u8>,
}

impl Line {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, received: Vec::new() })
    }

    pub fn send(&mut self, message: &Message) -> io::Result<()> {
        let text = message.words().join("\0");
        let text = &text[..text.floor_char_boundary(LONGEST)];
        self.send_bytes(&[&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat())
    }

    pub fn send_bytes(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let mut waited = Stopwatch::start();
        while !bytes.is_empty() {
            match self.stream.write(bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(cause) if !is_not_ready(&cause) => return Err(cause),
                Err(_) if waited.read() > LONGEST_SEND => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                Err(_) => std::thread::sleep(TICK),
            }
        }
        Ok(())
    }

    /// The next message, if all of it has come. It reads nothing beyond that.
    pub fn receive(&mut self) -> io::Result<Option<Message>> {
        let Some(&length) = self.fill(4)?.and_then(<[u8]>::first_chunk) else { return Ok(None) };
        let length = u32::from_le_bytes(length) as usize;
        if length > LONGEST {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let Some(bytes) = self.take(4 + length)? else { return Ok(None) };
        let message = str::from_utf8(&bytes[4..]).ok().and_then(Message::parse);
        message.map(Some).ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    /// The next `count` bytes, if they have come.
    pub fn take(&mut self, count: usize) -> io::Result<Option<Vec<u8>>> {
        Ok(self.fill(count)?.is_some().then(|| std::mem::take(&mut self.received)))
    }

    fn fill(&mut self, count: usize) -> io::Result<Option<&[u8]>> {
        let lacking = count.saturating_sub(self.received.len()) as u64;
        match (&self.stream).take(lacking).read_to_end(&mut self.received) {
            Ok(_) if self.received.len() < count => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) => Ok(Some(&self.received)),
            Err(cause) if is_not_ready(&cause) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    /// Something to wait on until more has come.
    pub fn watch(&self) -> Watch {
        let mut watch = Watch::default();
        watch.add(&self.stream, true, false);
        watch
    }
}

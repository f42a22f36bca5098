//! Letting in only those who have the job's token.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use tensorwood_base::{Result, error};

use crate::message::{Line, Message};
use crate::wait::{Stopwatch, Watch};

/// Workers exchange numbers as they lie in memory, so they need one version and one byte order.
const GREETING: &str = concat!("tensorwood ", env!("CARGO_PKG_VERSION"));
const TOKEN_LENGTH: usize = 32;

/// How long a caller has to show the token, and how many may be about to. Those past that number
/// push out the oldest, so silent callers shut nobody out.
const TIME_TO_KNOCK: Duration = Duration::from_secs(30);
const MOST_WAITING: usize = 512;

pub(crate) const REFUSAL: &str = "the tracker turned this worker away: it lacks the job's token, or \
    runs another version of tensorwood; pass on all of the tracker's `worker_args`";

/// 128 random bits, as text.
pub(crate) fn new_token() -> Result<String> {
    let mut bytes = [0; TOKEN_LENGTH / 2];
    getrandom::fill(&mut bytes).map_err(|cause| error!("cannot draw a token: {cause}"))?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

/// What a caller sends first.
fn knock(token: &str) -> Vec<u8> {
    let mut bytes = [GREETING.as_bytes(), &1_u16.to_ne_bytes()].concat();
    bytes.resize(32, 0);
    bytes.extend(token.bytes().filter(|_| token.len() == TOKEN_LENGTH));
    bytes.resize(32 + TOKEN_LENGTH, 0);
    bytes
}

/// Connects to a [`Door`], shows the token and says who is calling.
pub(crate) fn call(
    address: SocketAddr,
    token: &str,
    message: &Message,
    patience: Duration,
) -> io::Result<Line> {
    let mut line = show_token(address, token, patience)?;
    line.send(message).map(|()| line)
}

/// As [`call`], for a caller that has yet to say who it is.
pub(crate) fn show_token(address: SocketAddr, token: &str, patience: Duration) -> io::Result<Line> {
    let mut line = Line::new(TcpStream::connect_timeout(&address, patience)?)?;
    line.send_bytes(&knock(token)).map(|()| line)
}

struct Caller {
    line: Line,
    has_knocked: bool,
    waited: Stopwatch,
}

/// A listening socket, and the callers that have yet to be let in.
pub(crate) struct Door {
    listener: TcpListener,
    knock: Vec<u8>,
    callers: VecDeque<Caller>,
}

impl Door {
    /// Listens at this one address. Port 0 is any that is free.
    pub fn open(host: &str, port: u16, token: &str) -> Result<(Self, SocketAddr)> {
        let open = || -> io::Result<_> {
            let listener = TcpListener::bind((host, port))?;
            listener.set_nonblocking(true)?;
            let address = listener.local_addr()?;
            Ok((Self { listener, knock: knock(token), callers: VecDeque::new() }, address))
        };
        open().map_err(|cause| error!("cannot listen at port {port} of `{host}`: {cause}"))
    }

    /// Those who have by now shown the token, each with its first message. It never blocks.
    pub fn admit(&mut self) -> Vec<(Line, Message)> {
        for _ in 0..MOST_WAITING / 2 {
            let Ok((stream, _)) = self.listener.accept() else { break };
            let caller = |line| Caller { line, has_knocked: false, waited: Stopwatch::start() };
            self.callers.extend(Line::new(stream).map(caller));
        }
        self.callers.drain(..self.callers.len().saturating_sub(MOST_WAITING));
        let mut admitted = Vec::new();
        for mut caller in std::mem::take(&mut self.callers) {
            match self.hear(&mut caller) {
                Ok(Some(message)) => admitted.push((caller.line, message)),
                Ok(None) if caller.waited.read() < TIME_TO_KNOCK => self.callers.push_back(caller),
                _ => {}
            }
        }
        admitted
    }

    fn hear(&self, caller: &mut Caller) -> io::Result<Option<Message>> {
        if !caller.has_knocked {
            let Some(given) = caller.line.take(self.knock.len())? else { return Ok(None) };
            // It takes as long however many bytes are right.
            if given.iter().zip(&self.knock).fold(0, |wrong, (a, b)| wrong | (a ^ b)) != 0 {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            caller.has_knocked = true;
        }
        caller.line.receive()
    }

    /// Something to wait on until there is more to do.
    pub fn watch(&self) -> Watch {
        let mut watch = Watch::default();
        watch.add(&self.listener, true, false);
        self.callers.iter().for_each(|caller| watch.add(&caller.line.stream, true, false));
        watch
    }
}

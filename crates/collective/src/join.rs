//! Getting from an invitation to a connection with every other worker.

use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tensorwood_base::{Result, error, interrupt};

use crate::control::{Control, LONGEST_SILENCE};
use crate::door::{self, Door, REFUSAL};
use crate::message::{Line, Message, Peer};
use crate::wait::{Stopwatch, TICK};
use crate::{DEFAULT_TIMEOUT, Invitation};

/// How long a host has to take a connection.
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);

/// The line to the tracker, which has the roll, and a connection for each rank but our own.
pub(crate) fn join(invitation: &Invitation) -> Result<(Arc<Control>, Vec<Option<TcpStream>>)> {
    let Invitation { token, timeout, .. } = invitation;
    let mut line = reach_tracker(invitation)?;
    let route = line.stream.local_addr().map_err(|_| error!("{REFUSAL}"))?;
    let host = invitation.own_host.clone().unwrap_or_else(|| route.ip().to_string());
    let (mut door, address) = Door::open(&host, invitation.own_port, token)?;
    let this = Peer { task: invitation.task.clone(), address };
    let arrival = Message::Arrive(this, LONGEST_SILENCE.min(*timeout));
    line.send(&arrival).map_err(|_| error!("{REFUSAL}"))?;

    let control = Control::start(line)?;
    let check = |waited: Duration, timeout: Duration, waiting_for: &dyn Fn() -> String| {
        control.check()?;
        if waited > timeout {
            let reason = format!("{} did not join within {timeout:?}", waiting_for());
            return Err(control.report(&Message::Fail(reason.clone()), reason));
        }
        interrupt::poll()
    };
    // How long the others have to come is the tracker's to say, unless it says nothing at all.
    let (mut waited, longest) = (Stopwatch::start(), timeout.saturating_add(DEFAULT_TIMEOUT));
    let (rank, peers) = loop {
        match control.roll.get() {
            Some((rank, peers)) => break (*rank, peers),
            None => check(waited.read(), longest, &|| "some of the job's workers".into())?,
        }
        thread::sleep(TICK / 50);
    };

    let mut waited = Stopwatch::start();
    let mut streams: Vec<_> = peers.iter().map(|_| None).collect();
    for (other, peer) in peers.iter().enumerate().take(rank) {
        let line = door::call(peer.address, token, &Message::Call(rank), TIME_TO_CONNECT);
        let own = |cause| format!("cannot reach {}: {cause}", peer.name(other));
        let line = line.map_err(|cause| control.report(&Message::Lost(other), own(cause)))?;
        streams[other] = Some(line.stream);
    }
    while let Some(absent) = (rank + 1..peers.len()).find(|&other| streams[other].is_none()) {
        check(waited.read(), *timeout, &|| peers[absent].name(absent))?;
        door.watch().wait();
        for (line, message) in door.admit() {
            if let Message::Call(other) = message
                && let Some(place @ None) = streams.get_mut(other).filter(|_| other > rank)
            {
                *place = Some(line.stream);
            }
        }
    }
    Ok((control, streams))
}

fn reach_tracker(invitation: &Invitation) -> Result<Line> {
    let Invitation { host, port, token, retries, timeout, .. } = invitation;
    let attempt = || {
        let mut outcome = Err(std::io::ErrorKind::AddrNotAvailable.into());
        for address in (&**host, *port).to_socket_addrs()? {
            outcome = outcome
                .or_else(|_| door::show_token(address, token, TIME_TO_CONNECT.min(*timeout)));
        }
        outcome
    };
    let mut outcome = attempt();
    for _ in 0..*retries {
        if outcome.is_ok() {
            break;
        }
        interrupt::poll()?;
        thread::sleep(10 * TICK);
        outcome = attempt();
    }
    outcome.map_err(|cause| error!("cannot reach a tracker at port {port} of `{host}`: {cause}"))
}

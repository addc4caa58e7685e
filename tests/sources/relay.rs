//! A relay to the upstream that can cut a snapshot short, so that a test knows that it is in the middle of one.

use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

#[derive(Default)]
pub struct Relay {
    /// Until this is set, what the upstream sends past the limit on any one connection is thrown away.
    pub is_open: AtomicBool,
    /// How many connections have met the limit.
    pub cut: AtomicUsize,
}

impl Relay {
    /// Gives the port that it listens on too.
    pub fn start(upstream: SocketAddr, limit_bytes: u64) -> (Arc<Self>, u16) {
        let (relay, listener) = (Arc::new(Self::default()), TcpListener::bind("127.0.0.1:0").unwrap());
        let (shared, port) = (relay.clone(), listener.local_addr().unwrap().port());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let relay = shared.clone();
                thread::spawn(move || relay.carry(&client, &TcpStream::connect(upstream)?, limit_bytes));
            }
        });
        (relay, port)
    }

    fn carry(&self, mut client: &TcpStream, mut server: &TcpStream, limit_bytes: u64) -> io::Result<()> {
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        thread::scope(|scope| {
            scope.spawn(move || io::copy(&mut client, &mut server).and(server.shutdown(Shutdown::Both)));
            let limit = if self.is_open.load(Ordering::Relaxed) { u64::MAX } else { limit_bytes };
            if io::copy(&mut server.take(limit), &mut client).is_ok_and(|carried| carried == limit) {
                self.cut.fetch_add(1, Ordering::Relaxed);
                io::copy(&mut server, &mut io::sink()).ok();
            }
            client.shutdown(Shutdown::Both)
        })
    }
}

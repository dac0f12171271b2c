//! A DNS server on loopback that gives every name the same addresses.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use hickory_resolver::proto::op::{Message, ResponseCode};
use hickory_resolver::proto::rr::{RData, Record};
use tokio::net::UdpSocket;

pub struct DnsServer {
    pub address: SocketAddr,
    /// `None` makes it fail.
    ips: Arc<Mutex<Option<Vec<IpAddr>>>>,
}

impl DnsServer {
    pub async fn start() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let server = Self { address: socket.local_addr().unwrap(), ips: Arc::default() };
        let ips = Arc::clone(&server.ips);
        tokio::spawn(async move {
            let mut packet = [0; 1500];
            while let Ok((length, client)) = socket.recv_from(&mut packet).await {
                let query = Message::from_vec(&packet[..length]).unwrap();
                let reply = reply(&query, ips.lock().unwrap().as_deref());
                socket.send_to(&reply.to_vec().unwrap(), client).await.unwrap();
            }
        });
        server
    }

    pub fn answer(&self, ips: &[&str]) {
        *self.ips.lock().unwrap() = Some(ips.iter().map(|ip| ip.parse().unwrap()).collect());
    }

    pub fn fail(&self) {
        *self.ips.lock().unwrap() = None;
    }
}

fn reply(query: &Message, ips: Option<&[IpAddr]>) -> Message {
    let question = &query.queries[0];
    let mut reply = Message::response(query.metadata.id, query.metadata.op_code);
    reply.add_query(question.clone());
    let records = ips.into_iter().flatten().map(|ip| RData::from(*ip));
    for data in records.filter(|data| data.record_type() == question.query_type()) {
        reply.add_answer(Record::from_rdata(question.name().clone(), 1, data));
    }
    if ips.is_none() {
        reply.metadata.response_code = ResponseCode::ServFail;
    }
    reply
}

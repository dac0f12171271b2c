//! The table of open connections, which keeps idle and slow ones from starving real ones.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

/// From accepting a connection to the end of its first request's headers, handshake included.
const FIRST_REQUEST_DEADLINE: Duration = Duration::from_secs(10);
/// From one request to the end of the next one's headers. The API server drops an idle connection
/// after 90 s; closing it first could lose a review that is just being sent.
const IDLE_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Connections {
    open: Arc<Mutex<Table>>,
    capacity: usize,
}

type Table = HashMap<u64, Arc<Activity>>;

/// A place in the table, given up when dropped.
pub struct Connection {
    id: u64,
    table: Connections,
    pub activity: Arc<Activity>,
}

pub struct Activity {
    opened: Instant,
    has_served: AtomicBool,
    micros_to_last_request: AtomicU64,
    evicted: Notify,
}

impl Connections {
    pub fn new(capacity: usize) -> Self {
        Self { open: Arc::default(), capacity }
    }

    /// Always finds room: a full table closes another connection.
    pub fn admit(&self, id: u64) -> Connection {
        let activity = Arc::new(Activity {
            opened: Instant::now(),
            has_served: AtomicBool::new(false),
            micros_to_last_request: AtomicU64::new(0),
            evicted: Notify::new(),
        });
        let mut open = self.lock();
        if open.len() >= self.capacity {
            let victim = most_expendable(&open).and_then(|id| open.remove(&id));
            victim.inspect(|victim| victim.evicted.notify_one());
        }
        open.insert(id, Arc::clone(&activity));
        Connection { id, table: self.clone(), activity }
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The quietest of the larger group: those that have sent a request, or those yet to. So silent
/// connections cannot push out the API server's, nor idle ones leave a new one no time to speak.
fn most_expendable(open: &Table) -> Option<u64> {
    let (used, silent): (Vec<_>, Vec<_>) =
        open.iter().partition(|(_, activity)| activity.has_served.load(Relaxed));
    let larger = if used.len() > silent.len() { used } else { silent };
    larger.into_iter().map(|(id, activity)| (activity.deadline(), *id)).min().map(|(_, id)| id)
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.table.lock().remove(&self.id);
    }
}

impl Activity {
    pub fn note_request(&self) {
        let micros = u64::try_from(self.opened.elapsed().as_micros()).unwrap_or_default();
        self.micros_to_last_request.store(micros, Relaxed);
        self.has_served.store(true, Relaxed);
    }

    /// Completes when the connection should be closed: evicted, or past its deadline.
    pub async fn overdue(&self) {
        let expired = async {
            while self.deadline() > Instant::now() {
                tokio::time::sleep_until(self.deadline()).await;
            }
        };
        tokio::select! {
            () = expired => {}
            () = self.evicted.notified() => {}
        }
    }

    fn deadline(&self) -> Instant {
        if self.has_served.load(Relaxed) {
            self.opened
                + Duration::from_micros(self.micros_to_last_request.load(Relaxed))
                + IDLE_DEADLINE
        } else {
            self.opened + FIRST_REQUEST_DEADLINE
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn is_evicted(connection: &Connection) -> bool {
        connection.activity.overdue().now_or_never().is_some()
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_connection_is_closed_before_a_used_one() {
        let table = Connections::new(8);
        let (silent, used) = (table.admit(0), table.admit(1));
        let start = Instant::now();
        used.activity.note_request();
        silent.activity.overdue().await;
        assert_eq!(start.elapsed(), FIRST_REQUEST_DEADLINE);
        used.activity.overdue().await;
        assert_eq!(start.elapsed(), IDLE_DEADLINE);
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_table_evicts_silent_connections_first() {
        let table = Connections::new(8);
        let used = table.admit(0);
        used.activity.note_request();
        let flood: Vec<_> = (1..=8).map(|id| table.admit(id)).collect();
        assert!(!is_evicted(&used));
        assert!(is_evicted(&flood[0]));
        assert!(!is_evicted(&flood[1]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_table_full_of_idle_connections_leaves_new_ones_time_to_speak() {
        let table = Connections::new(8);
        let idle: Vec<_> = (0..8).map(|id| table.admit(id)).collect();
        idle.iter().for_each(|connection| connection.activity.note_request());
        let new: Vec<_> = (8..12).map(|id| table.admit(id)).collect();
        assert!(!new.iter().any(is_evicted));
        assert!(idle[..4].iter().all(is_evicted));
    }
}

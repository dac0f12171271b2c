//! The table of open connections, which keeps idle and slow ones from starving real ones.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

/// Half of the usual limit on open files, and far more than API servers keep open.
const MAX_CONNECTIONS: usize = 512;
/// From accepting a connection to the end of its first request's headers, handshake included.
const FIRST_REQUEST_DEADLINE: Duration = Duration::from_secs(10);
/// From one request to the end of the next one's headers. The API server drops an idle connection
/// after 90 s; closing it first could lose a review that is just being sent.
const IDLE_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub struct Connections(Arc<Mutex<HashMap<u64, Arc<Activity>>>>);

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
    /// Always finds room: a full table closes the connection that has been quiet the longest.
    pub fn admit(&self, id: u64) -> Connection {
        let activity = Arc::new(Activity {
            opened: Instant::now(),
            has_served: AtomicBool::new(false),
            micros_to_last_request: AtomicU64::new(0),
            evicted: Notify::new(),
        });
        let mut open = self.lock();
        if open.len() >= MAX_CONNECTIONS {
            let first_due = open.iter().min_by_key(|(id, other)| (other.deadline(), **id));
            let victim = first_due.map(|(id, _)| *id).and_then(|id| open.remove(&id));
            victim.inspect(|victim| victim.evicted.notify_one());
        }
        open.insert(id, Arc::clone(&activity));
        Connection { id, table: self.clone(), activity }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u64, Arc<Activity>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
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

    #[tokio::test(start_paused = true)]
    async fn a_silent_connection_is_closed_before_a_used_one() {
        let table = Connections::default();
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
        let table = Connections::default();
        let used = table.admit(0);
        used.activity.note_request();
        let flood: Vec<_> = (1..=MAX_CONNECTIONS as u64).map(|id| table.admit(id)).collect();
        let is_evicted =
            |connection: &Connection| connection.activity.overdue().now_or_never().is_some();
        assert!(!is_evicted(&used));
        assert!(is_evicted(&flood[0]));
        assert!(!is_evicted(&flood[1]));
    }
}

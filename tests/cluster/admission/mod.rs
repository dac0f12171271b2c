//! The webhook behind a real API server.

use crate::support::{ApiServer, Gate};

#[tokio::test]
async fn becomes_ready() {
    let host = ApiServer::host().await;
    let gate = Gate::on(&host).start().await;
    assert_eq!(gate.admin("/livez").await.unwrap().1, "ok\n");
}

//! Running it: certificates, shutdown, logs and the chart.

mod certificates;
mod chart;
mod installed;
mod permissions;
mod server;
mod start_up;

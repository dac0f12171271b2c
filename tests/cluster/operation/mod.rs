//! Running it: certificates, shutdown, logs and the chart.

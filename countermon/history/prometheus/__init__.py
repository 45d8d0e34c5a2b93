"""The raw samples that Prometheus stored."""

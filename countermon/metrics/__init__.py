"""What /metrics holds."""

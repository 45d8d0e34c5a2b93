"""Which guest owns an interface."""

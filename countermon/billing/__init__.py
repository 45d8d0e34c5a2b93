"""Usage and events for a period, from one store or many."""

"""One guest's or customer's period, explained to the customer."""

"""The rates that rrdtool and MRTG stored."""

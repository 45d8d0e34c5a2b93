"""The picture of `analyze --plot`."""

"""Routes, TLS and logins, the status page, and the client that commands use."""

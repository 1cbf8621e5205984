"""As much of a SIP user agent (RFC 3261) as test calls need. `sipmessage` reads and writes the messages."""

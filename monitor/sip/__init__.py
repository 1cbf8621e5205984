"""A SIP user agent (RFC 3261) for test calls and recording sessions. It handles no audio.

| Modules | Job |
|---|---|
| `uri`, `locate` | From a URI to the hops that serve it |
| `transport`, `connection`, `websocket`, `tls` | Messages over UDP, TCP, TLS and WebSocket |
| `agent`, `dialog`, `digest`, `registration` | Transactions, dialogs and accounts |
| `invite`, `offer`, `sdes` | One call's signalling, and what both ends agree on in SDP |
| `keying`, `ice`, `dtls` | From that agreement to an address and keys, at once or after a handshake |
| `recorder` | The SIPREC server |
"""

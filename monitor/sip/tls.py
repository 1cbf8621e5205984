"""Certificates for SIP over TLS. A server's is always verified."""

import ssl
from functools import cache
from pathlib import Path

from monitor.readers import naming


@cache  # Each holds all the authorities that it trusts.
def client_context(ca_file: Path | None = None) -> ssl.SSLContext:
    """Trusts the authorities in `ca_file`, or else the system's. Raises `InputError`."""
    with naming(str(ca_file)):
        try:
            return ssl.create_default_context(cafile=ca_file)
        except ssl.SSLError:
            raise ValueError("holds no certificate in PEM form") from None


def server_context(cert_file: Path, key_file: Path | None = None) -> ssl.SSLContext:
    """Without `key_file`, the private key is in `cert_file`. Raises `InputError`."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with naming(f"{cert_file} and {key_file}" if key_file else str(cert_file)):
        try:
            context.load_cert_chain(cert_file, key_file, password="")  # Else OpenSSL would prompt for one.
        except ssl.SSLError:
            raise ValueError("must hold a certificate and its unencrypted private key, in PEM form") from None
    return context

"""SRTP keys from a DTLS handshake (RFC 5763, RFC 5764), on OpenSSL.

aiortc's DTLS transport never gives its keys out, and the sender and the engine need them to work in batches.
"""

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from OpenSSL import SSL

from monitor.sip.failure import Failure
from monitor.wire.sdp import MediaSection
from monitor.wire.srtp import SrtpKey

# By OpenSSL's name of a profile: the suite, and the bytes of its key and of its salt.
_PROFILES = {
    b"SRTP_AES128_CM_SHA1_80": ("AES_CM_128_HMAC_SHA1_80", 16, 14),
    b"SRTP_AEAD_AES_128_GCM": ("AEAD_AES_128_GCM", 16, 12),
    b"SRTP_AEAD_AES_256_GCM": ("AEAD_AES_256_GCM", 32, 12),
    b"SRTP_AES128_CM_SHA1_32": ("AES_CM_128_HMAC_SHA1_32", 16, 14),
}
_HASHES = ("sha-512", "sha-384", "sha-256", "sha-224", "sha-1")  # Strongest first.
_DTLS_1_2 = 0xFEFD  # With it and an elliptic curve, each flight fits one datagram.
_MTU_BYTES = 1200
_TIMER_SECONDS = 0.25


class Parameters(NamedTuple):
    """What the far end's SDP says of the handshake."""

    algorithm: str
    fingerprints: frozenset[str]
    is_client: bool
    """Whether we begin it."""


def parameters_of(audio: MediaSection, is_offer: bool, before: Parameters | None) -> Parameters | None:
    lines = [line.lower().partition(" ") for line in audio.values("fingerprint")]
    algorithm = next((name for name in _HASHES if any(line[0] == name for line in lines)), None)
    if not algorithm:
        return None
    fingerprints = frozenset(value.strip().replace(":", "") for name, _, value in lines if name == algorithm)
    if before and before.fingerprints == fingerprints:  # The association goes on (RFC 8842, section 5.5).
        return before
    setup = (audio.value("setup") or ("active" if is_offer else "passive")).lower()  # RFC 4145's defaults.
    return Parameters(algorithm, fingerprints, is_client=setup != "active")


def attributes(setup: str) -> list[str]:
    return [f"a=fingerprint:sha-256 {_identity()[1]}", f"a=setup:{setup}"]


@cache
def _identity() -> tuple[SSL.Context, str]:
    """A self-signed certificate for the life of the process, and its fingerprint."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "callscope")])
    validity = now - timedelta(days=1), now + timedelta(days=3650)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *validity)
    certificate = builder.sign(key, hashes.SHA256())
    context = SSL.Context(SSL.DTLS_METHOD)
    context.set_max_proto_version(_DTLS_1_2)
    context.set_options(SSL.OP_NO_QUERY_MTU | SSL.OP_NO_TICKET)
    context.use_certificate(certificate)
    context.use_privatekey(key)
    context.set_tlsext_use_srtp(b":".join(_PROFILES))
    # No authority signs the far end's certificate. Its fingerprint is checked after the handshake.
    context.set_verify(SSL.VERIFY_PEER | SSL.VERIFY_FAIL_IF_NO_PEER_CERT, lambda *_: True)
    return context, certificate.fingerprint(hashes.SHA256()).hex(":").upper()


class Handshake:
    """Give it the DTLS datagrams of one port, also after the end: the far end may repeat its last flight."""

    def __init__(self, parameters: Parameters, send: Callable[[bytes], None]) -> None:
        self._parameters, self._send = parameters, send
        self._connection = SSL.Connection(_identity()[0])
        self._connection.set_ciphertext_mtu(_MTU_BYTES)
        (self._connection.set_connect_state if parameters.is_client else self._connection.set_accept_state)()
        self._outcome: asyncio.Future[tuple[SrtpKey, SrtpKey] | Failure] = asyncio.Future()

    async def keys(self) -> tuple[SrtpKey, SrtpKey] | Failure:
        """Ours and theirs. It waits for ever, so the caller sets the time limit."""
        self._advance()
        while not (await asyncio.wait([self._outcome], timeout=_TIMER_SECONDS))[0]:
            with suppress(SSL.Error):
                self._connection.DTLSv1_handle_timeout()
            self._flush()
        return self._outcome.result()

    def receive(self, data: bytes) -> None:
        self._connection.bio_write(data)
        self._advance()

    def _advance(self) -> None:
        try:
            if self._outcome.done():
                self._connection.recv(_MTU_BYTES)
            else:
                self._connection.do_handshake()
                self._outcome.set_result(self._export())
        except SSL.WantReadError:
            pass
        except SSL.Error:
            if not self._outcome.done():
                self._outcome.set_result(Failure("not_encrypted", "the DTLS handshake failed"))
        self._flush()

    def _flush(self) -> None:
        with suppress(SSL.WantReadError):
            self._send(self._connection.bio_read(65535))

    def _export(self) -> tuple[SrtpKey, SrtpKey] | Failure:
        algorithm, fingerprints, is_client = self._parameters
        certificate = self._connection.get_peer_certificate(as_cryptography=True)
        encoded = certificate.public_bytes(serialization.Encoding.DER) if certificate else b""
        if hashlib.new(algorithm.replace("-", ""), encoded).hexdigest() not in fingerprints:
            return Failure("certificate", "the far end's DTLS certificate does not match its SDP fingerprint")
        if not (profile := _PROFILES.get(self._connection.get_selected_srtp_profile())):
            return Failure("not_encrypted", "the DTLS handshake agreed on no SRTP profile")
        suite, key, salt = profile
        material = self._connection.export_keying_material(b"EXTRACTOR-dtls_srtp", 2 * (key + salt))
        keys, salts = material[: 2 * key], material[2 * key :]
        client, server = SrtpKey(suite, keys[:key] + salts[:salt]), SrtpKey(suite, keys[key:] + salts[salt:])
        return (client, server) if is_client else (server, client)

import hmac

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given
from hypothesis import strategies as st

from monitor.wire.decryptor import Decryptor
from monitor.wire.srtp import SUITES, SrtpKey
from tests.captures import rtp


def decryptor_with(key):
    decryptor = Decryptor()
    decryptor.offer([key])
    return decryptor


def test_aes_192_with_the_session_keys_of_rfc_6188():
    """Section 7.4. Older releases of libsrtp derive others, so they cannot be the sender here."""
    master = bytes.fromhex("73edc66c4fa15776fb57f9505c17136550ffda71f3e8e5f1c8522f3acd4ce86d5add78edbb11")
    aes = algorithms.AES(bytes.fromhex("31874736a8f1143870c26e4857d8a5b2c4a354407faadabb"))
    salt = bytes.fromhex("2372b82d639b6d8503a47adc0a6c")
    authentication = bytes.fromhex("355b10973cd95b9eacf4061c7e1a7151e7cfbfcb")
    plain = rtp(0, 0, ssrc=0)
    body = plain[:12] + Cipher(aes, modes.CTR(salt + bytes(2))).encryptor().update(plain[12:])
    packet = body + hmac.digest(authentication, body + bytes(4), "sha1")[:10]
    assert decryptor_with(SrtpKey("AES_192_CM_HMAC_SHA1_80", master)).rtp(packet, 12, True) == plain


@given(
    st.sampled_from(list(SUITES)), st.integers(0, 999), st.binary(min_size=8, max_size=60), st.integers(0, 48)
)
def test_no_other_packet_is_taken_for_authentic(suite, mki_bytes, packet, extension_bytes):
    decryptor = decryptor_with(SrtpKey(suite, bytes(SUITES[suite].material_bytes), mki_bytes))
    assert decryptor.rtcp(packet) == b""
    assert decryptor.rtp(packet + bytes(4), 12 + extension_bytes, True) == b"" and not decryptor.has_key

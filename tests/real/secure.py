"""A registrar on TLS and WebSocket that touches no media, and the phones that register there."""

import ipaddress
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.harness import ROOT, require, wait_for
from tests.real.parts import baresip

HOST = "10.99.0.1"
"""The namespace's own address. ICE agents and browsers avoid loopback."""
KAMAILIO = f"""#!KAMAILIO
enable_tls=yes
listen=udp:{HOST}:5060
listen=tls:{HOST}:5061
listen=tls:{HOST}:8443
tcp_accept_no_cl=yes
children=1
tcp_children=1
auto_aliases=no
dns=no
rev_dns=no
MODULES
modparam("tls", "certificate", "FOLDER/server.pem")
modparam("tls", "private_key", "FOLDER/server.pem")
modparam("tls", "tls_method", "TLSv1.2+")
modparam("nathelper|registrar", "received_avp", "$avp(received)")
request_route {{
  if (proto != UDP) {{ if (is_method("REGISTER")) fix_nated_register(); else set_contact_alias(); }}
  force_rport();
  if (is_method("CANCEL")) {{ if (t_check_trans()) t_relay(); exit; }}
  if (has_totag()) {{
    if (loose_route()) {{ if (!isdsturiset()) handle_ruri_alias(); t_relay(); }}
    else if (t_check_trans()) t_relay();
    exit;
  }}
  if ($fd != "{HOST}") {{ sl_send_reply("403", "Not Our Domain"); exit; }}
  if (!pv_auth_check("test", "open sesame", "0", "0")) {{ auth_challenge("test", "1"); exit; }}
  if ($fU == "qa" && $au != "1001") {{ sl_send_reply("403", "Wrong Login"); exit; }}
  consume_credentials();
  if (is_method("REGISTER")) {{ save("location"); xlog("L_ALERT", "registered $(tU).\\n"); exit; }}
  remove_hf("Route");
  record_route();
  if (!lookup("location")) {{ sl_send_reply("404", "Not Found"); exit; }}
  t_relay();
}}
onreply_route {{ if (proto != UDP && is_present_hf("Contact")) set_contact_alias(); }}
event_route[xhttp:request] {{ if (!ws_handle_handshake()) xhttp_reply("404", "Not Found", "", ""); }}
"""
_MODULES = "tls tm sl rr pv kex xlog textops siputils usrloc registrar auth nathelper xhttp websocket"


def certificate(folder, name, host=HOST):
    """A self-signed one. NAME.crt is for those who trust it, and NAME.pem holds its key too."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    for extension in (
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(host))]),
        x509.BasicConstraints(ca=True, path_length=None),
    ):
        builder = builder.add_extension(extension, critical=False)
    pem = serialization.Encoding.PEM
    public = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / f"{name}.crt").write_bytes(public)
    (folder / f"{name}.pem").write_bytes(public + private)
    return folder / f"{name}.crt"


def registrar(spawn):
    require("kamailio", "ss")
    for line in (
        "link add v0 type veth peer name v1",
        f"address add {HOST}/24 dev v0",
        *(f"link set {name} addrgenmode none up" for name in ("v0", "v1")),
        "route add default dev v0",
    ):
        subprocess.run(["ip", *line.split()], check=True)
    certificate(spawn.folder, "server")
    loading = "\n".join(f'loadmodule "{name}.so"' for name in _MODULES.split())
    config = spawn.folder / "secure.cfg"
    config.write_text(KAMAILIO.replace("MODULES", loading).replace("FOLDER", str(spawn.folder)))
    server = spawn("kamailio", "-f", config, "-DD", "-E", "-Y", spawn.folder, "-m", 64)
    wait_for(lambda: ":5061" in subprocess.check_output(["ss", "-ltn"], text=True))
    return server


def secure_baresip(spawn, user, port, encryption, ice=False):
    """An echo. `encryption` is `srtp-mand` or `dtls_srtp`."""
    account = f';auth_pass="open sesame";outbound="sip:{HOST}:5061;transport=tls";mediaenc={encryption}'
    config = [f"sip_cafile {spawn.folder}/server.crt", "module dtls_srtp.so", "module ice.so"]
    address = f"<sip:{user}@{HOST};transport=tls>;regint=600"
    return baresip(
        spawn, port, account=account + ";medianat=ice" * ice, config=config, host=HOST, address=address
    )


def secure_linphone(spawn, user, encryption, wav):
    """It answers by itself and plays a file. `encryption` is `srtp`, `dtls` or `zrtp`."""
    require("linphonec")
    home = Path(tempfile.mkdtemp(prefix="linphone-", dir=spawn.folder))
    (home / ".local/share/linphone").mkdir(parents=True)
    (home / "rc").write_text(
        f"[sip]\nsip_port=0\nsip_tcp_port=0\nsip_tls_port=-1\nuse_ipv6=0\nroot_ca={spawn.folder}/server.crt\n"
        f"verify_server_cn=0\nmedia_encryption={encryption}\nmedia_encryption_mandatory=1\ndefault_proxy=0\n"
        "[rtp]\naudio_rtp_port=-1\n[net]\nfirewall_policy=0\n[sound]\nechocancellation=0\n"
        f"[auth_info_0]\nusername={user}\npasswd=open sesame\n"
        f"[proxy_0]\nreg_proxy=<sip:{HOST}:5061;transport=tls>\nreg_route=<sip:{HOST}:5061;transport=tls;lr>\n"
        f"reg_identity=sip:{user}@{HOST}\nreg_sendregister=1\n"
    )
    phone = spawn("linphonec", "-a", "-c", home / "rc", env={"HOME": str(home)}, stdin=subprocess.PIPE)
    phone.stdin.write(f"soundcard use files\nplay {wav}\n".encode())
    phone.stdin.flush()
    return phone


BROWSER_FLAGS = [
    "--autoplay-policy=no-user-gesture-required",
    "--ignore-certificate-errors",
    "--no-proxy-server",
    "--disable-background-networking",
]
_ECHO = """([user, host]) => {
  const phone = new JsSIP.UA({
    sockets: [new JsSIP.WebSocketInterface(`wss://${host}:8443`)],
    uri: `sip:${user}@${host}`,
    password: "open sesame",
  });
  phone.on("newRTCSession", ({ session }) => {
    const context = new AudioContext({ latencyHint: "playback" });
    const back = context.createMediaStreamDestination();
    session.on("peerconnection", ({ peerconnection }) =>
      peerconnection.addEventListener("track", ({ track }) => {
        const heard = new MediaStream([track]);
        // Chromium decodes a track only while an element plays it.
        (window.player = Object.assign(new Audio(), { muted: true, srcObject: heard })).play();
        context.createMediaStreamSource(heard).connect(back);
      }),
    );
    session.answer({ mediaStream: back.stream, pcConfig: { iceServers: [] } });
  });
  phone.start();
}"""


def jssip(page, user):
    """Make a browser's page an echo."""
    if not (script := ROOT / "build/jssip/jssip.js").exists():
        pytest.skip("JsSIP is not installed; .ci/run shows how")
    page.add_script_tag(path=script)
    page.evaluate(_ECHO, [user, HOST])

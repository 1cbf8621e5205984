"""`analyze` on made captures: from the command beside tshark, and from Python for each codec."""

import shutil
import time

import numpy as np

import monitor
from benchmarks.common import RATE, Table, median_seconds, on_cores, ratio, run
from monitor.audio.files import resample, write_audio
from monitor.settings import Settings
from monitor.synth.encode import DYNAMIC_PAYLOAD_TYPE, Encoded, encode, to_rows
from monitor.synth.network import Impairments
from monitor.synth.offline import Flow, write_pcap
from monitor.synth.source import Packets, Source
from monitor.wire.batch import Endpoint
from monitor.wire.formats import payload_format
from monitor.wire.srtp import parse_srtp_key
from tests.audio import encoders
from tests.captures import EPOCH, Dialog
from tests.harness import CALLSCOPE

TSHARK = ["tshark", "-q", "-o", "rtp.heuristic_rtp:TRUE", "-z", "rtp,streams", "-r"]
ANALYZE = [*CALLSCOPE, "analyze", "--json"]
NETWORK = Impairments(loss=0.01, jitter_seconds=0.02)
KEY = "AES_CM_128_HMAC_SHA1_80 " + "k" * 40
CODECS = ("PCMU", "G722", "G723", "G726-32", "G729", "GSM", "AMR/8000", "AMR-WB/16000", "speex/16000", "opus")
PROMPT_SECONDS = 30


def captures(plan):
    prompt, speech = _prompt(plan)
    encoded, streams, calls = encode(speech, RATE), plan.pick(10, 100), plan.pick(50, 1000)
    conversations = plan.pick(12, 120)
    traffic = {
        f"{conversations} conversations of 60 s": _conversations(plan, conversations, 60),
        f"{streams} streams of 200 s": _streams(encoded, streams, 200),
        f"{calls:,} SIP calls of 10 s": (flow for number in range(calls) for flow in _call(encoded, number)),
    }
    commands = {
        "`tshark -z rtp,streams`": TSHARK if shutil.which("tshark") else None,
        "`analyze --no-audio`": [*ANALYZE, "--no-audio"],
        "`analyze --calls`": [*ANALYZE, "--calls"],
        "`analyze --report`": [*ANALYZE, "--reference", prompt, "--report", plan.folder / "report"],
    }
    small, large = write_small_capture(plan), plan.folder / "large.pcap"
    start_ups = {
        name: run([*command, small], runs=3).seconds for name, command in commands.items() if command
    }
    rows = []
    for what, flows in traffic.items():
        write_pcap(large, flows)
        costs = {name: run(on_cores(1, [*commands[name], large])) for name in start_ups}
        net = {name: cost.seconds - start_ups[name] for name, cost in costs.items()}
        peer = net.get(next(iter(commands)))
        rows += [
            (what, name, cost.seconds, net[name], ratio(peer, net[name]), cost.megabytes)
            for name, cost in costs.items()
        ]
    headers = ["G.711 capture", "Command", "Seconds", "Less start-up", "Times tshark", "MB"]
    yield Table("Captures, from the command on one core", headers, rows)


def codecs(plan):
    (prompt, speech), path = _prompt(plan), plan.folder / "codec.pcap"
    streams, seconds = plan.pick(2, 15, 50), 60

    def measure(name, codec, *, reference=prompt, protect=None, **settings):
        encoded = _encode(speech, codec)
        flows = _streams(encoded, streams, seconds)
        write_pcap(path, map(protect, flows) if protect else flows)
        settings = Settings(payloads={DYNAMIC_PAYLOAD_TYPE: codec}, pair_legs=False, **settings)
        found = []

        def analyze():
            found[:] = monitor.analyze(path, settings, reference=reference)

        spent = min(median_seconds(analyze, 1, time.process_time) for _ in range(2))
        return name, 1e6 * spent / streams / seconds, np.mean([stream.mos for stream in found])

    rows = [measure(codec.partition("/")[0], codec) for codec in CODECS]
    rows.append(measure("PCMU in SRTP", "PCMU", protect=_protected, srtp_keys=(KEY,)))
    rows.append(measure("PCMU, no reference", "PCMU", reference=None))
    title = f"Codecs: `monitor.analyze` on {streams} streams of {seconds} s"
    yield Table(title, ["Codec", "µs for each second of a stream", "MOS"], rows)


def write_small_capture(plan):
    """One call of 10 s."""
    write_pcap(path := plan.folder / "small.pcap", _call(encode(plan.speech(10), RATE), 0))
    return path


def _prompt(plan):
    speech, path = plan.speech(PROMPT_SECONDS), plan.folder / "prompt.wav"
    write_audio(path, speech, RATE)
    return path, speech


def _encode(speech, codec):
    """By the codec's own library, where FFmpeg only decodes."""
    form = payload_format(codec)
    rate = form.clock_rate
    samples = resample(speech, RATE, rate)
    if form.name == "G729":
        frames = list(encoders.g729(samples))
        payloads = list(map(bytes.__add__, frames[::2], frames[1::2]))
    elif form.name == "GSM":
        payloads = list(encoders.gsm(samples))
    elif form.name == "speex":
        payloads = list(encoders.speex(samples, rate, 1))
    elif form.name.startswith("AMR"):
        payloads = [encoders.pack_amr([frame], rate, aligned=False) for frame in encoders.amr(samples, rate)]
    else:
        return encode(speech, RATE, form)
    return Encoded(form, 0.02, *to_rows(payloads))


def _flow(encoded, seconds, seed, src, dst, start, shifts=True):
    packets = Source(encoded, NETWORK, seed=seed, first=97 * seed * shifts).take(
        round(seconds / encoded.packet_seconds)
    )
    return Flow(packets, src, dst, EPOCH + start)


def _streams(encoded, count, seconds):
    for n in range(count):
        yield _flow(
            encoded, seconds, n, ("192.0.2.1", 10000 + 2 * n), ("192.0.2.2", 30000 + 2 * n), n / count
        )


def _conversations(plan, count, seconds, turn_seconds=4):
    """Calls with no prompt, whose parties take turns. Each turn is another stretch of the speech."""
    random, turn = np.random.default_rng(0), turn_seconds * RATE
    speech = plan.speech(600)
    for number in range(count):
        sides = random.normal(0, 5e-4, (2, seconds * RATE)).astype(np.float32)
        for index, start in enumerate(random.integers(len(speech) - turn, size=seconds // turn_seconds)):
            sides[index % 2, index * turn :][: turn - RATE // 2] += speech[start:][: turn - RATE // 2]
        yield from _call(encode(sides[0], RATE), number, seconds, back=encode(sides[1], RATE))


def _call(encoded, number, seconds=10, per_second=10, back=None):
    """The SIP and both streams of one call. Unless `back` is given, each starts somewhere in `encoded`."""
    ends, start = (("192.0.2.1", 10000 + 2 * number), ("192.0.2.2", 30000 + 2 * number)), number / per_second
    dialog = Dialog(f"call-{number}", *(Endpoint.of(*end) for end in ends))
    for message in (*dialog.invite(start - 0.1), *dialog.bye(start + seconds + 0.1)):
        packet = Packets(*to_rows([message.payload]), np.zeros(1, int), np.zeros(1))
        yield Flow(
            packet, *((str(end.address), end.port) for end in (message.src, message.dst)), message.time
        )
    yield _flow(encoded, seconds, 2 * number, *ends, start, shifts=not back)
    yield _flow(back or encoded, seconds, 2 * number + 1, *reversed(ends), start, shifts=not back)


def _protected(flow):
    packets, session = flow.packets, parse_srtp_key(KEY)[0].session(outbound=True)
    plain = (row[:length].tobytes() for row, length in zip(packets.rows, packets.lengths, strict=True))
    rows, lengths = to_rows(list(map(session.protect, plain)))
    return flow._replace(packets=packets._replace(rows=rows, lengths=lengths))

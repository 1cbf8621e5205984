import av
import numpy as np
import pytest
import soundfile

from monitor.audio.files import open_audio, read_audio, resample, write_audio
from monitor.audio.prompt import builtin_prompt, load_references
from monitor.errors import InputError
from monitor.synth.encode import encode
from tests.audio import encoders


def tone(rate, seconds=1):
    return (0.25 * np.sin(2 * np.pi * 440 * np.arange(rate * seconds) / rate)).astype(np.float32)


def error_db(samples, expected):
    return 10 * np.log10(np.mean((samples[: len(expected)] - expected) ** 2) / np.mean(expected**2) + 1e-12)


def levels(samples):
    return samples.reshape(-1, 800).std(axis=1)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("a.wav", "PCM_U8", 8000, 1),
        ("a.WAV", "PCM_24", 44100, 2),
        ("a.wav", "DOUBLE", 96000, 6),
        ("a.wav", "ULAW", 8000, 1),
        ("a.flac", "PCM_16", 22050, 2),
        ("a.ogg", "VORBIS", 32000, 1),
        ("a.ogg", "OPUS", 48000, 2),
        ("a.mp3", "MPEG_LAYER_III", 44100, 2),
    ],
)
def test_any_format_gives_the_same_mono_audio(tmp_path, name, subtype, rate, channels):
    soundfile.write(tmp_path / name, np.tile(tone(rate, 4)[:, None], channels), rate, subtype)
    samples, _ = read_audio(tmp_path / name, 16000)
    assert (samples.dtype, len(samples)) == (np.float32, 64000)
    assert error_db(samples, tone(16000, 4)) < -25


def test_m4a_is_read(tmp_path):
    with av.open(tmp_path / "memo.m4a", "w") as container:
        stream = container.add_stream("aac", 48000, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.tile(tone(48000), (2, 1)), "fltp", "stereo")
        frame.rate, frame.pts = 48000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    samples, rate = read_audio(tmp_path / "memo.m4a")
    assert rate == 48000
    assert error_db(samples, tone(48000)) < -20


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    soundfile.write(tmp_path / "a.mp3", tone(8000), 8000)
    tag = b"TAG" + "Café".encode("latin-1").ljust(125, b"\0")
    (tmp_path / "a.mp3").write_bytes((tmp_path / "a.mp3").read_bytes() + tag)
    assert error_db(read_audio(tmp_path / "a.mp3").samples, tone(8000)) < -20


@pytest.mark.parametrize(
    ("suffixes", "subtype", "rate"),
    [
        ("ulaw UL ulw mu PCMU", "ULAW", 8000),
        ("ALAW al alw PCMA", "ALAW", 8000),
        ("sln slin R8", "PCM_16", 8000),
        ("SLN16 r16", "PCM_16", 16000),
        ("sln12", "PCM_16", 12000),
        ("sln44", "PCM_16", 44100),
        ("sln48", "PCM_16", 48000),
        ("sln192", "PCM_16", 192000),
        ("r24", "PCM_24", 24000),
        ("r32", "PCM_32", 32000),
        ("vox", "VOX_ADPCM", 8000),
    ],
)
def test_headerless_samples_are_read_by_their_suffix(tmp_path, suffixes, subtype, rate):
    for suffix in suffixes.split():
        soundfile.write(tmp_path / f"a.{suffix}", tone(rate), rate, subtype, "LITTLE", "RAW")
        audio = read_audio(tmp_path / f"a.{suffix}")
        assert (audio.rate, len(audio.samples)) == (rate, rate)
        assert error_db(audio.samples, tone(rate)) < -20


@pytest.mark.parametrize("codec", ["G722", "G726-16", "G726-32", "AAL2-G726-40", "G729", "GSM"])
def test_headerless_codec_frames_are_read_by_their_suffix(tmp_path, codec):
    speech = builtin_prompt(8000).samples[:32000]
    if codec in ("G729", "GSM"):
        content = b"".join(getattr(encoders, codec.lower())(speech))
    else:
        content = encode(speech, 8000, codec).payloads.tobytes()
    for suffix in (codec, codec.lower()):
        (tmp_path / f"a.{suffix}").write_bytes(content)
        heard = read_audio(tmp_path / f"a.{suffix}", 8000).samples
        assert len(heard) == len(speech)
        assert np.corrcoef(levels(heard), levels(speech))[0, 1] > 0.95


@pytest.mark.parametrize(("mode", "frame_bytes"), [(20, 38), (30, 50)])
def test_ilbc_is_read_with_or_without_its_header(tmp_path, mode, frame_bytes):
    frames = np.random.default_rng(0).bytes(33 * frame_bytes)
    (tmp_path / "bare.iLBC").write_bytes(frames)
    (tmp_path / "headed.ilbc").write_bytes(b"#!iLBC%d\n" % mode + frames)
    bare, headed = (read_audio(tmp_path / name).samples for name in ("bare.iLBC", "headed.ilbc"))
    assert len(bare) == 33 * 8 * mode
    assert np.array_equal(bare, headed)


@pytest.mark.parametrize("suffix", [".pcmu", ".sln48", ".g722", ".raw", ".pcm"])
def test_a_header_beats_the_suffix(tmp_path, suffix):
    write_audio(tmp_path / "a.wav", tone(16000), 16000)
    audio = read_audio((tmp_path / "a.wav").rename(tmp_path / f"a{suffix}"))
    assert (audio.rate, error_db(audio.samples, tone(16000)) < -70) == (16000, True)


@pytest.mark.parametrize("name", ["a.raw", "a.PCM", "a.L16"])
def test_a_suffix_that_names_no_one_encoding_is_refused_with_advice(tmp_path, name):
    (tmp_path / name).write_bytes((32768 * tone(8000)).astype("<i2").tobytes())
    with pytest.raises(InputError, match=r"rename it to \.ulaw"):
        read_audio(tmp_path / name)


@pytest.mark.parametrize(("rate", "header"), [(8000, b"#!AMR\n"), (16000, b"#!AMR-WB\n")])
def test_amr_keeps_its_time_through_silence_frames(tmp_path, rate, header):
    speech = np.pad(builtin_prompt(rate).samples[: 2 * rate], (rate, 0))
    frames = list(encoders.amr(np.tile(speech, 2), rate, dtx=True))
    assert {1, 6} < set(map(len, frames))
    (tmp_path / "a.amr").write_bytes(header + b"".join(frames))
    heard = read_audio(tmp_path / "a.amr").samples
    assert len(heard) == 2 * len(speech)
    assert np.corrcoef(levels(heard), levels(np.tile(speech, 2)))[0, 1] > 0.9


@pytest.mark.parametrize("name", ["a.amr", "a.g729", "a.gsm"])
def test_a_last_frame_that_was_cut_off_is_dropped(tmp_path, name):
    speech = builtin_prompt(8000).samples[:16000]
    frames = {
        "a.amr": [b"#!AMR\n", *encoders.amr(speech, 8000)],
        "a.g729": encoders.g729(speech),
        "a.gsm": encoders.gsm(speech),
    }
    (tmp_path / name).write_bytes(b"".join(frames[name])[:-3])
    assert len(read_audio(tmp_path / name).samples) == pytest.approx(16000, abs=160)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_one_channel_can_be_read(tmp_path, name):
    soundfile.write(tmp_path / name, np.column_stack((0 * tone(16000), tone(16000))), 16000)
    assert error_db(read_audio(tmp_path / name, channel=2).samples, tone(16000)) < -20
    with pytest.raises(InputError, match="has no channel 3: it has 2"):
        read_audio(tmp_path / name, channel=3)


def test_a_recording_whose_header_was_never_finished_is_read(tmp_path):
    write_audio(tmp_path / "a.wav", tone(8000), 8000)
    content = bytearray((tmp_path / "a.wav").read_bytes())
    content[4:8] = content[40:44] = bytes(4)
    (tmp_path / "a.wav").write_bytes(content)
    assert error_db(read_audio(tmp_path / "a.wav").samples, tone(8000)) < -70


def test_blocks_are_short_and_join_up(tmp_path):
    write_audio(tmp_path / "long.flac", tone(48000, 30), 48000)
    with open_audio(tmp_path / "long.flac") as reader:
        blocks = list(reader.blocks(16000))
    assert max(map(len, blocks)) < 10 * 16000
    assert error_db(np.concatenate(blocks), resample(tone(48000, 30), 48000, 16000)) < -70


@pytest.mark.parametrize("name", ["a.wav", "a.ulaw", "a.alaw", "a.sln", "a.PCMU", "a.r8"])
def test_writing_clips_and_reads_back(tmp_path, name):
    write_audio(tmp_path / name, 8 * tone(8000), 8000)
    samples, rate = read_audio(tmp_path / name)
    assert rate == 8000
    assert error_db(samples, np.clip(8 * tone(8000), -1, 1)) < -30


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_text("some text\n" * 99), "not an audio file"),
        (lambda path: soundfile.write(path, [], 8000), "no samples"),
        (lambda path: soundfile.write(path, [0, np.nan], 8000, "FLOAT"), "NaN"),
        (lambda path: soundfile.write(path, [0, -32768.0], 8000, "FLOAT"), "full scale"),
        (lambda path: soundfile.write(path, [0.1], 1), "sample rate"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, make, cause):
    make(tmp_path / "bad.wav")
    with pytest.raises(InputError, match=cause):
        read_audio(tmp_path / "bad.wav")


def test_the_builtin_prompt_is_speech_at_the_nominal_level_with_pauses():
    samples, rate = builtin_prompt()
    power = np.mean(samples.reshape(-1, rate // 50) ** 2, axis=1)
    assert 35 < len(samples) / rate < 45
    assert 10 * np.log10(power[power > 0].mean()) == pytest.approx(-26, abs=0.5)
    assert 0.1 < np.mean(power == 0) < 0.2
    assert list(load_references([])) == ["builtin"]


def test_references_in_a_folder_get_distinct_names(tmp_path):
    for name in ("hello.wav", "menu.wav", "menu.flac"):
        write_audio(tmp_path / name, tone(8000), 8000)
    (tmp_path / "notes.txt").write_text("not audio")
    (tmp_path / "._hello.wav").write_text("macOS leaves these")
    names = set(load_references([tmp_path, tmp_path / "hello.wav"]))
    assert names == {"hello", str(tmp_path / "menu.wav"), str(tmp_path / "menu.flac")}


def test_references_without_sound_are_refused(tmp_path):
    with pytest.raises(InputError, match="no audio files"):
        load_references([tmp_path])
    write_audio(tmp_path / "mute.wav", 0 * tone(8000), 8000)
    with pytest.raises(InputError, match="silent"):
        load_references([tmp_path])


def test_prompt_command(callscope, tmp_path):
    assert callscope("prompt", tmp_path / "p.wav", "--rate", 8000).returncode == 0
    assert error_db(read_audio(tmp_path / "p.wav").samples, builtin_prompt(8000).samples) < -50
    refused = callscope("prompt", tmp_path / "p.ulaw", "--rate", 16000)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)

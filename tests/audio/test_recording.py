import struct

import numpy as np
import pytest
import soundfile
from helpers import (
    chunk,
    entry,
    guano_chunk,
    hiss,
    pcm,
    read_audio,
    wav_bytes,
    with_tones,
    write_wav,
)
from hypothesis import given
from hypothesis import strategies as st

from batfm.audio.recording import open_recording
from batfm.errors import BadRecording

SAMPLES = with_tones(hiss(0.1), [0.05])
BYTES = 2 * len(SAMPLES)
WAMD_TE_10 = chunk(b"wamd", struct.pack("<HIH", 0, 2, 1) + struct.pack("<HIH", 15, 2, 10))


def assert_whole(path, expected=SAMPLES, rate=256_000):
    samples, rate_hz = read_audio(path)
    assert rate_hz == rate
    np.testing.assert_allclose(samples, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "container", "subtype"),
    [
        *(("a.WAV", "WAV", s) for s in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        *(("a.wav", container, "PCM_24") for container in ("WAVEX", "RF64", "W64")),
        *(("a.flac", "FLAC", s) for s in ("PCM_16", "PCM_24")),
    ],
)
@pytest.mark.parametrize("dead", [None, 0, 1])
def test_encodings_and_a_dead_channel(tmp_path, name, container, subtype, dead):
    channels = [SAMPLES]
    if dead is not None:
        channels.insert(dead, np.full_like(SAMPLES, 0.3))
    rate = 384_000 if container == "FLAC" else 384_002  # FLAC frames count in tens of hertz
    soundfile.write(tmp_path / name, np.stack(channels, 1), rate, subtype, format=container)
    assert_whole(tmp_path / name, rate=rate)


@pytest.mark.parametrize("length", [0, 1000, BYTES + 4000, 0xFFFFFFFF, None])
@pytest.mark.parametrize(
    "after",
    [b"", guano_chunk("Note: x") + chunk(b"junk", bytes(15))],
)
def test_wrong_data_lengths(tmp_path, length, after):
    assert_whole(write_wav(tmp_path / "a.wav", SAMPLES, length=length, after=after))


@pytest.mark.parametrize(
    "extra",
    [
        {"after": chunk(b"RIFF", b"BatSound" + bytes(300))},
        {"after": chunk(b"RIFF", bytes(30), length=99_999)},
        {"after": guano_chunk("Make: cut short")[:-9]},
        {"after": b"TAG" + bytes(125)},
        {"before": chunk(b"odd ", b"abc")},
        {"before": chunk(b"odd ", b"abc", pad=False)},
        {"before": chunk(b"\x01x\0\0", b"abcd")},
    ],
)
def test_odd_chunks(tmp_path, extra):
    assert_whole(write_wav(tmp_path / "a.wav", SAMPLES, **extra))


def test_a_d500x_header_is_not_audio(tmp_path):
    header = (bytes(196) + b"D500X V2.2.8").ljust(980, b"\0")
    assert_whole(write_wav(tmp_path / "a.wav", header + pcm(SAMPLES), length=BYTES))


def test_a_file_past_4_gb_whose_length_wrapped(tmp_path):
    path = write_wav(tmp_path / "a.wav", b"", length=BYTES)
    with open(path, "r+b") as file:
        file.seek(44 + 2**32)
        file.write(pcm(SAMPLES))
    with open_recording(entry(path)) as recording:
        np.testing.assert_allclose(recording.read(2**31), SAMPLES, atol=1e-4)
    path.unlink()


def test_a_truncated_flac_gives_what_it_holds(tmp_path):
    path, samples = tmp_path / "a.flac", hiss(1)
    soundfile.write(path, samples, 256_000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    found, _ = read_audio(path)
    assert 0.45 < len(found) / len(samples) <= 0.5
    np.testing.assert_allclose(found, samples[: len(found)], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "header", "after", "options", "expected"),
    [
        ("a.wav", 44_100, guano_chunk("Samplerate: 441000", "TE: 10"), {}, 441_000),
        ("a.wav", 44_100, guano_chunk("Samplerate: 44100", "TE: 10"), {}, 441_000),
        ("a.wav", 44_100, guano_chunk("no colon", "Timestamp: ?", "TE: 10"), {}, 441_000),
        ("a.wav", 38_400, WAMD_TE_10, {"time_expansion": 20}, 384_000),
        ("a_TE384.wav", 38_400, b"", {}, 384_000),
        ("a.wav", 44_100, b"", {"time_expansion": 10}, 441_000),
        ("a.wav", 48_000, b"", {"time_expansion": 1}, 48_000),
        ("a.wav", 44_100, b"", {"sample_rate_hz": 441_000}, 441_000),
        ("a.wav", 256_000, b"", {"time_expansion": 10}, 256_000),
        ("a.wav", 192_000, guano_chunk("Samplerate: 384000"), {}, 192_000),
    ],
)
def test_true_rate(tmp_path, name, header, after, options, expected):
    path = write_wav(tmp_path / name, SAMPLES, rate=header, after=after)
    assert read_audio(path, **options)[1] == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.wav", b"", "0 bytes"),
        ("a.wav", wav_bytes(b"", length=9000), "no audio"),
        ("a.wav", wav_bytes(SAMPLES)[:30], "header"),
        ("a.wav", b"not audio at all", "not readable"),
        ("a.wav", wav_bytes(SAMPLES, rate=44_100), "--time-expansion"),
        ("._a.wav", b"\0\5\26\7", "macOS"),
        ("a.wac", b"x", r"\.wac"),
        ("a.W4V", b"x", r"\.w4v"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_causes(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadRecording, match=cause):
        read_audio(tmp_path / name)


@given(
    st.lists(st.tuples(st.integers(-80, 60), st.integers(0, 255)), max_size=4), st.integers(0, 400)
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, edits, cut):
    content = bytearray(wav_bytes(SAMPLES[:100], after=guano_chunk("TE: 1") + WAMD_TE_10))
    for position, value in edits:
        content[position] = value
    path = tmp_path_factory.getbasetemp() / "damaged.wav"
    path.write_bytes(content[: len(content) - cut % len(content)])
    try:
        samples, _ = read_audio(path)
    except BadRecording as error:
        assert str(error)
    else:
        assert len(samples) and np.isfinite(samples).all()


def test_an_array_of_microphones_gives_its_liveliest_and_too_many_are_refused(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("batfm.audio.recording._SAMPLES_AT_ONCE", 100_000)
    channels = np.zeros((len(SAMPLES), 1000))
    channels[:, 37] = SAMPLES
    soundfile.write(tmp_path / "a.wav", channels[:, :64], 256_000)
    assert_whole(tmp_path / "a.wav")
    soundfile.write(tmp_path / "b.wav", channels[:100], 256_000)
    with pytest.raises(BadRecording, match="1000 channels are past the limit of 64"):
        read_audio(tmp_path / "b.wav")

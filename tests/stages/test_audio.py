import json
import subprocess
import sys

import av
import numpy as np
import pytest

from mmsimt import UserError
from mmsimt.evaluation.recordings import Segment, read_segments
from mmsimt.stages.audio import read_audio

FORMS = {
    "wav": ("pcm_s24le", 44_100, "stereo"),
    "flac": ("flac", 96_000, "5.1"),
    "mp3": ("libmp3lame", 22_050, "mono"),
    "ogg": ("libopus", 48_000, "stereo"),
    "m4a": ("aac", 8000, "mono"),
    "mkv": ("flac", 11_025, "mono"),
}


def write_tone(path, seconds=6):
    codec, rate, layout = FORMS[path.suffix[1:]]
    tone = 0.3 * np.sin(2 * np.pi * 440 * np.arange(seconds * rate) / rate).astype(np.float32)
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.tile(tone, (av.AudioLayout(layout).nb_channels, 1)), "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode()])
    return path


def read(path):
    return np.concatenate(list(read_audio(path, 8000)))


@pytest.mark.parametrize("suffix", FORMS)
def test_any_rate_and_channel_count_gives_the_same_tone(tmp_path, suffix):
    samples = read(write_tone(tmp_path / f"tone.{suffix}"))
    assert len(samples) == pytest.approx(96_000, abs=2100)
    assert np.abs(np.fft.rfft(samples[16_000:32_000])).argmax() == 440
    assert samples[16_000:32_000].std() == pytest.approx(0.3 / 2**0.5, rel=0.06)


@pytest.mark.parametrize("suffix", FORMS)
def test_a_file_that_is_cut_off_gives_its_start_and_then_says_so(tmp_path, suffix):
    path, blocks = write_tone(tmp_path / f"tone.{suffix}"), []
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(UserError, match=f"tone.{suffix}.*cut off"):
        blocks.extend(read_audio(path, 8000))
    assert suffix == "m4a" or 30_000 < sum(map(len, blocks)) < 70_000  # its index is at its end


def test_what_is_not_audio_is_refused(tmp_path, shapes):
    write_tone(tmp_path / "tone.mp3")
    contents = {
        "is empty": b"",
        "not audio": b"A dog runs.\n" * 100,
        "no sound": next((shapes / "images").iterdir()).read_bytes(),
        "not audio in": f"ffconcat version 1.0\nfile {tmp_path / 'tone.mp3'}\n".encode(),
    }
    for message, content in contents.items():
        (tmp_path / "a.wav").write_bytes(content)
        with pytest.raises(UserError, match=message):
            read(tmp_path / "a.wav")


def test_a_pipe_gives_its_start_before_more_is_sent(speech):
    code = "from mmsimt.stages.audio import read_audio\nfor each in read_audio('-', 8000): print(len(each), flush=True)"
    content = speech.talk.read_bytes()
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdin.write(content[:72_000])
        reader.stdin.flush()
        sizes = [int(reader.stdout.readline())]
        reader.stdin.write(content[72_000:])
        reader.stdin.close()
        sizes += map(int, reader.stdout)
    assert sum(sizes) == len(speech.samples)


def test_segments_are_read_as_json_and_a_wrong_entry_is_named(tmp_path):
    path, entry = tmp_path / "segments.json", {"wav": "🐕.wav", "offset": 0.5, "duration": 2}
    path.write_text(json.dumps([entry], indent="\t"))
    assert read_segments(path, [tmp_path / "🐕.wav"], ["Ein Hund."]) == [[(Segment(**entry), "Ein Hund.")]]
    path.write_text(json.dumps([entry, entry | {"duration": "n/a"}]))
    with pytest.raises(UserError, match="entry 2, duration: Input should be a valid number"):
        read_segments(path, [tmp_path / "🐕.wav"], ["Ein Hund."] * 2)

"""Making and inspecting media, with PyAV and Pillow alone."""

from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
from skimage import data

from unmurk.cli.main import run


@pytest.fixture(scope="session")
def scenes():
    """Small daylight pictures, and `darken` and `fog` to spoil them."""

    def darken(picture, gain=0.12, noise=0.0, seed=0):
        noisy = picture * gain + np.random.default_rng(seed).normal(0, noise, picture.shape)
        return noisy.round().clip(0, 255).astype(np.uint8)

    def fog(picture):
        through = np.linspace(0.15, 0.55, len(picture))[:, None, None]
        return (picture * through + 205 * (1 - through)).astype(np.uint8)

    day = np.ascontiguousarray(data.astronaut()[:384:4, ::4])
    other = np.ascontiguousarray(data.coffee()[:384:4, :512:4])
    return SimpleNamespace(day=day, other=other, night=darken(day), darken=darken, fog=fog)


@pytest.fixture
def unmurk(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call


@pytest.fixture(scope="session")
def make_video():
    def make(
        path, pictures, *, rate=25, stamps=None, codec="libx264", pix_fmt="yuv420p", tags=None,
        turn=None, sound=None, subtitles=None, options=None, container_options=None,
        metadata=None,
    ):  # fmt: skip
        """`stamps` are in milliseconds; `tags` are set on the encoder, `metadata` on the file."""
        tags, unit = tags or {}, Fraction(1, 1000) if stamps else 1 / Fraction(rate)
        with av.open(path, "w", container_options=container_options or {}) as file:
            file.metadata.update(metadata or {})
            quality = {"crf": "8", "preset": "veryfast"} if codec == "libx264" else {}
            video = file.add_stream(codec, rate, quality | (options or {}), time_base=unit)
            encoder = video.codec_context
            encoder.height, encoder.width = pictures[0].shape[:2]
            encoder.pix_fmt = pix_fmt
            for name, value in tags.items():
                setattr(encoder, name, value)
            if turn:
                video.set_display_rotation(*turn)
            if sound:
                audio = file.add_stream(sound, 48000, layout="mono")
                audio.metadata["language"] = "fin"
            if subtitles:
                text = file.add_mux_stream(subtitles, time_base=Fraction(1, 1000))
            for index, picture in enumerate(pictures):
                layout = "rgb24" if picture.dtype == np.uint8 else "rgb48le"
                frame = av.VideoFrame.from_ndarray(picture, layout).reformat(
                    format=pix_fmt,
                    dst_colorspace={1: "itu709", 9: "bt2020"}.get(tags.get("colorspace"), "itu601"),
                    dst_color_range=tags.get("color_range", 2 if "j" in pix_fmt else 1),
                )
                frame.pts, frame.time_base = stamps[index] if stamps else index, unit
                file.mux(video.encode(frame))
                if sound:
                    count = 48000 // rate
                    wave = np.sin((index * count + np.arange(count)) * 0.05)[None] * 0.5
                    chunk = av.AudioFrame.from_ndarray(wave.astype(np.float32), "flt", "mono")
                    chunk.rate, chunk.pts = 48000, index * count
                    file.mux(audio.encode(chunk))
                if subtitles and index == 2:
                    line = av.Packet("Hyvää yötä".encode())
                    line.stream, line.time_base = text, Fraction(1, 1000)
                    line.pts, line.dts, line.duration = 100, 100, 200
                    file.mux(line)
            file.mux(video.encode(None))
            if sound:
                file.mux(audio.encode(None))
        return path

    return make


@pytest.fixture(scope="session")
def read_video():
    def read(path):
        with av.open(path) as file:
            frames = list(file.decode(video=0))
            flags = av.video.reformatter.Interpolation
            exact = flags.BILINEAR | flags.ACCURATE_RND | flags.FULL_CHR_H_INT
            pictures = [
                frame.to_ndarray(
                    format="rgb24", src_color_range=frame.color_range, interpolation=exact
                )
                for frame in frames
            ]
            stream = file.streams.video[0]
            return SimpleNamespace(
                pictures=pictures,
                times=[frame.time for frame in frames],
                duration=file.duration and file.duration / av.time_base,
                codec=stream.codec_context.codec.canonical_name,
                aspect=stream.sample_aspect_ratio,
                first=frames[0],
            )

    return read

"""Pictures and videos that are stored one way up and shown another. Pillow and PyAV do the turning."""

import io

import av
import numpy as np
from PIL import Image

ORIENTATIONS = range(1, 9)
OPEN_GOP_FRAMES = 12
_T = Image.Transpose
# From the upright picture to the pixels that a file with each orientation holds.
_TO_STORED = {
    2: _T.FLIP_LEFT_RIGHT,
    3: _T.ROTATE_180,
    4: _T.FLIP_TOP_BOTTOM,
    5: _T.TRANSPOSE,
    6: _T.ROTATE_90,
    7: _T.TRANSVERSE,
    8: _T.ROTATE_270,
}
# What a player does: degrees anticlockwise, then whether it mirrors left and right.
_DISPLAY = {
    1: (0, False),
    2: (0, True),
    3: (180, False),
    4: (180, True),
    5: (-90, True),
    6: (-90, False),
    7: (90, True),
    8: (90, False),
}


def _stored(upright, orientation):
    image = Image.fromarray(upright[..., ::-1] if upright.ndim == 3 else upright)
    return image.transpose(_TO_STORED[orientation]) if orientation > 1 else image


def turned_image(upright, orientation, suffix=".jpg"):
    """An image file with an EXIF tag, which viewers show as these grey or BGR pixels. Only JPEG is lossy."""
    exif, stream = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    kind = Image.registered_extensions()[suffix]
    options = {"JPEG": {"quality": 98, "subsampling": 0}, "WEBP": {"lossless": True}}.get(kind, {})
    _stored(upright, orientation).save(stream, kind, exif=exif, **options)
    return stream.getvalue()


def _write(path, frames_bgr, options, orientation=1):
    with av.open(path, "w") as container:
        images = [_stored(frame, orientation).convert("RGB") for frame in frames_bgr]
        width, height = images[0].size
        stream = container.add_stream("libx264", 25, options, width=width, height=height, pix_fmt="yuv444p")
        if orientation > 1:
            degrees, mirror = _DISPLAY[orientation]
            stream.set_display_rotation(degrees, hflip=mirror)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.array(image), format="rgb24")))
        container.mux(stream.encode(None))
    return path


def write_turned_video(path, upright_frames, orientation):
    """A video whose display matrix is this EXIF orientation, and which players show as these frames."""
    return _write(path, upright_frames, {"crf": "4"}, orientation)


def write_open_gop_video(path, frames_bgr):
    """H.264 with a key frame every `OPEN_GOP_FRAMES`, and B-frames that reach across each."""
    params = f"keyint={OPEN_GOP_FRAMES}:scenecut=0:open-gop=1:bframes=3:b-adapt=0:b-pyramid=normal:ref=4"
    return _write(path, frames_bgr, {"x264-params": params})


def copy_video_from(source, target, key_frame):
    """The end of a video from its key frame of this number on, without encoding it again."""
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        packets = [packet for packet in old.demux(video=0) if packet.size]
        first = [at for at, packet in enumerate(packets) if packet.is_keyframe][key_frame]
        for packet in packets[first:]:
            packet.stream = stream
            new.mux(packet)
    return target

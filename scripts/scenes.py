"""Generates pairs of frames whose motion is known exactly.

A scene is a textured background and a few textured shapes in front of it. Each layer moves by an
affine map of its own, and both frames get sensor noise.
"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]
Surface = Callable[[np.random.Generator, int, int], Image]

SIZES = [(340, 256), (640, 480), (455, 256), (512, 384)]
# A texture reaches this far past the frame, so that motion reveals more of it.
BORDER = 160


def noise(rng: np.random.Generator, width: int, height: int) -> Image:
    """Noise of unit variance whose spectrum falls as that of a photograph does."""
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 0.004
    spectrum = np.fft.rfft2(rng.normal(size=(height, width))) / frequency ** rng.uniform(1.1, 1.7)
    field = np.fft.irfft2(spectrum, (height, width))
    return np.asarray(field / field.std(), np.float32)


def texture(rng: np.random.Generator, width: int, height: int) -> Image:
    """Flat discs and bars of all sizes under grain, which is faint in some textures."""
    flat = np.full((height, width), rng.uniform(60, 190), np.float32)
    for _ in range(int(rng.integers(50, 600))):
        x, y = int(rng.integers(width)), int(rng.integers(height))
        radius, grey = int(3 * 25 ** rng.random()), float(rng.uniform(30, 220))
        if rng.random() < 0.6:
            cv2.circle(flat, (x, y), radius, (grey,), -1)
        else:
            dx, dy = (int(d) for d in rng.integers(-3 * radius, 3 * radius, 2))
            cv2.line(flat, (x, y), (x + dx, y + dy), (grey,), 1 + radius // 3)
    grainy = flat + noise(rng, width, height) * float(2 * 12 ** rng.random())
    return np.asarray(cv2.GaussianBlur(grainy, (0, 0), float(rng.uniform(0.6, 1.1))), np.float32)


def tiles(rng: np.random.Generator, width: int, height: int) -> Image:
    """A pattern that repeats every 24 to 60 pixels, under grain that is faint or absent."""
    tile = cv2.resize(rng.uniform(30, 220, (4, 4)), (64, 64), None, 0, 0, cv2.INTER_NEAREST)
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 90), rng.uniform(24, 60) / 64)
    tiled = cv2.warpAffine(tile, turn, (width, height), None, cv2.INTER_LINEAR, cv2.BORDER_WRAP)
    grainy = tiled + noise(rng, width, height) * float(rng.choice([0, 2, 6]))
    return np.asarray(cv2.GaussianBlur(grainy, (0, 0), float(rng.uniform(0.6, 1.1))), np.float32)


def shape(rng: np.random.Generator, width: int, height: int, centre: Image) -> Image:
    """The coverage of a random polygon around `centre`."""
    angles = (np.arange(7) + rng.random(7)) * 2 * np.pi / 7
    radii = (height - 2 * BORDER) * rng.uniform(0.12, 0.3) * rng.uniform(0.6, 1.3, (7, 1))
    corners = centre + radii * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [corners.astype(np.int32)], (255,), cv2.LINE_AA)
    return np.asarray(mask / 255, np.float32)


def motion(rng: np.random.Generator, centre: Image, shift: Image, reach: float) -> Image:
    """A shift with a turn and a zoom about `centre`, as a 2x3 matrix."""
    turn, zoom = rng.uniform(-1, 1, 2) * min(reach / 600, 0.06)
    linear = np.array([[1 + zoom, -turn], [turn, 1 + zoom]])
    return np.column_stack([linear, centre - linear @ centre + shift]).astype(np.float32)


def direction(rng: np.random.Generator) -> Image:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)], np.float32)


def occlusions(
    first: NDArray[np.uint8], second: NDArray[np.uint8], flow: Image
) -> NDArray[np.bool_]:
    """The pixels that leave the frame or move behind a later layer, given each frame's layers."""
    height, width = first.shape
    x = np.rint(np.arange(width) + flow[..., 0]).astype(int)
    y = np.rint(np.arange(height)[:, None] + flow[..., 1]).astype(int)
    has_left = (x < 0) | (x >= width) | (y < 0) | (y >= height)
    return np.asarray(has_left | (second[y.clip(0, height - 1), x.clip(0, width - 1)] > first))


def write_scene(folder: Path, seed: int, reach: float, surface: Surface = texture) -> None:
    """Writes a.png, b.png, truth.flo and occ.png, which is 255 where b.png does not show a pixel.

    No layer's centre moves more than `reach` pixels. `surface` paints each layer.
    """
    rng = np.random.default_rng([seed, int(reach)])
    width, height = SIZES[seed % len(SIZES)]
    canvas = (width + 2 * BORDER, height + 2 * BORDER)
    x, y = np.meshgrid(np.arange(canvas[0]), np.arange(canvas[1]))
    points = np.stack([x, y, np.ones_like(x)], axis=2).astype(np.float32)
    frames, flow = np.zeros((2, *x.shape), np.float32), np.zeros((*x.shape, 2), np.float32)
    # The number of the layer that each pixel shows, in each frame.
    layers = np.zeros((2, *x.shape), np.uint8)
    pan = direction(rng) * reach * rng.uniform(0.3, 1)
    for layer in range(int(rng.integers(3, 6))):
        if layer == 0:
            centre, shift = np.array(np.divide(canvas, 2), np.float32), pan
            cover = np.ones(x.shape, np.float32)
        else:
            centre = np.array(BORDER + rng.uniform(0.1, 0.9, 2) * (width, height), np.float32)
            shift = pan + direction(rng) * min(reach, 40) * rng.random()
            shift *= min(1.0, reach / float(np.hypot(*shift)))
            cover = shape(rng, *canvas, centre)
        paint, matrix = surface(rng, *canvas), motion(rng, centre, shift, reach)
        moved_paint, moved_cover = (
            cv2.warpAffine(image, matrix, canvas, None, cv2.INTER_LANCZOS4, cv2.BORDER_REPLICATE)
            for image in (paint, cover)
        )
        frames[0] += cover * (paint - frames[0])
        frames[1] += np.clip(moved_cover, 0, 1) * (moved_paint - frames[1])
        flow[cover > 0.5] = (points @ matrix.T - points[..., :2])[cover > 0.5]
        layers[0][cover > 0.5] = layers[1][moved_cover > 0.5] = layer

    folder.mkdir(parents=True, exist_ok=True)
    inner, grain = np.s_[BORDER:-BORDER, BORDER:-BORDER], rng.uniform(0.5, 2.5)
    for name, frame in zip(("a.png", "b.png"), frames, strict=True):
        noisy = frame[inner] + rng.normal(0, grain, (height, width))
        cv2.imwrite(str(folder / name), np.clip(noisy.round(), 0, 255).astype(np.uint8))
    cv2.writeOpticalFlow(str(folder / "truth.flo"), np.ascontiguousarray(flow[inner]))
    hidden = occlusions(layers[0][inner], layers[1][inner], flow[inner])
    cv2.imwrite(str(folder / "occ.png"), hidden.astype(np.uint8) * 255)

"""Writes a film's `truth.json` by the game's pixel rule, and a contact sheet to check it on."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from films.game import Game, Picture

MILLISECOND_NS = 1_000_000
TILE_SIZE = (240, 180)
SHEET_COLUMNS = 8
# Between transitions, the sheet has one picture in this many.
SAMPLE_EVERY = 300


def write_truth(game: Game, film: Path) -> float:
    """Returns the share of the pictures that are GUI."""
    truth: list[tuple[int, bool]] = []
    tiles: list[Image.Image] = []
    previous = None
    for t_ns, picture in pictures(film / "recording"):
        is_gui = bool(game.is_gui(picture))
        if previous is not None and is_gui != truth[-1][1]:
            tiles += [tile(previous, len(truth) - 1, not is_gui), tile(picture, len(truth), is_gui)]
        elif len(truth) % SAMPLE_EVERY == 0:
            tiles.append(tile(picture, len(truth), is_gui))
        truth.append((t_ns, is_gui))
        previous = picture
    (film / "truth.json").write_text(json.dumps(truth))
    contact_sheet(tiles).save(film / "sheet.png")
    return sum(is_gui for _, is_gui in truth) / len(truth)


def pictures(recording: Path) -> Iterator[tuple[int, Picture]]:
    """Yields each stored picture with its capture time."""
    manifest = json.loads((recording / "recording.json").read_text())
    width, height = map(int, manifest["size"].split("x"))
    for video in sorted((recording / "video").glob("*.mkv")):
        probe = ["ffprobe", "-v", "error", "-show_entries", "packet=pts", "-of", "json", str(video)]
        packets = json.loads(subprocess.check_output(probe))["packets"]
        decode = ["ffmpeg", "-v", "error", "-i", str(video), "-fps_mode", "passthrough"]
        decode += ["-enc_time_base", "1/1000", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
        with subprocess.Popen(decode, stdout=subprocess.PIPE) as decoder:
            assert decoder.stdout
            for video_ms in sorted(packet["pts"] for packet in packets):
                pixels = np.frombuffer(decoder.stdout.read(height * width * 3), np.uint8)
                t_ns = manifest["start_ns"] + video_ms * MILLISECOND_NS
                yield t_ns, pixels.reshape(height, width, 3)


def tile(picture: Picture, number: int, is_gui: bool) -> Image.Image:
    image = Image.fromarray(picture).resize(TILE_SIZE)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 70, 12), fill="red" if is_gui else "green")
    draw.text((2, 0), f"{number} {'GUI' if is_gui else 'play'}")
    return image


def contact_sheet(tiles: list[Image.Image]) -> Image.Image:
    width, height = TILE_SIZE
    rows = -(-len(tiles) // SHEET_COLUMNS)
    sheet = Image.new("RGB", (SHEET_COLUMNS * width, rows * height))
    for index, image in enumerate(tiles):
        sheet.paste(image, (index % SHEET_COLUMNS * width, index // SHEET_COLUMNS * height))
    return sheet

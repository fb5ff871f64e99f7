"""Read the text in pictures with RapidOCR, which the `ocr` extra installs together with its models."""

from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.document import Extract, Layout
from semsearch.sources.opening import open_bytes
from semsearch.text import unwrapped

NEEDS_OCR = "reading it needs the ocr extra: pip install 'semsearch[ocr]'"
_MOST_PIXELS = 2400  # Along the longer side.
_LEGIBLE, _SURE = 0.5, 0.9  # The recogniser's confidence in a line.


@cache
def has_ocr() -> bool:
    return find_spec("rapidocr") is not None


def parse_picture(path: Path) -> Iterator[Extract]:
    """Yield the text of a picture, or of each page of a TIFF file."""
    from PIL import Image, ImageOps, ImageSequence

    with open_bytes(path) as file, Image.open(file) as picture:
        is_paged = picture.format == "TIFF"
        for frame in ImageSequence.Iterator(picture) if is_paged else [picture]:
            upright = ImageOps.exif_transpose(frame).convert("RGBA")
            upright.thumbnail((_MOST_PIXELS, _MOST_PIXELS))
            on_paper = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
            yield Extract(recognise(on_paper), Layout(pages=[0] * is_paged))


def recognise(picture: Any) -> str:
    """Return the lines of text in a Pillow image, column by column, whichever way up it lies."""

    def read(angle: int) -> Any:
        return _engine()(picture.convert("RGB").rotate(angle, expand=True), use_cls=False)

    def sure_letters(found: Any) -> float:
        return float(sum(len(text) for text, score in zip(found.txts, found.scores, strict=True) if score > _SURE))

    if not (found := read(0)).txts:
        return ""
    widths, heights = np.ptp(found.boxes, axis=1).T
    if np.median(heights / widths) > 2:
        found = max([own for own in (read(90), read(270)) if own.txts] or [found], key=sure_letters)
    elif np.median(found.scores) < _SURE:
        found = max([own for own in (found, read(180)) if own.txts], key=sure_letters)
    texts, boxes = (each[np.array(found.scores) > _LEGIBLE] for each in (np.array(found.txts, object), found.boxes))
    return unwrapped("\n".join(_in_reading_order(texts, boxes.min(axis=1), boxes.max(axis=1)))) if len(texts) else ""


def _in_reading_order(texts: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Iterator[str]:
    """Read the left of two columns of prose before the right. A table's rows are too short to count as columns."""
    height, middle = np.median(ends[:, 1] - starts[:, 1]), (starts[:, 0].min() + ends[:, 0].max()) / 2
    sides = np.select([ends[:, 0] < middle + height, starts[:, 0] > middle - height], [0, 1], -1)
    is_long = ends[:, 0] - starts[:, 0] > 0.7 * (middle - starts[:, 0].min())
    has_columns = all(is_long[sides == side].sum() > max(2, (sides == side).sum() / 2) for side in (0, 1))
    spanning = np.cumsum(sides < 0)  # A line across both columns ends them.
    order = np.lexsort((sides, spanning)) if has_columns else np.arange(len(texts))
    is_new_line = np.abs(np.diff(starts[order, 1], prepend=-np.inf)) > height / 2
    return (" ".join(texts[line]) for line in np.split(order, np.flatnonzero(is_new_line)[1:]))


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    return RapidOCR(
        params={"Global.log_level": "critical", "Global.text_score": 0, "Global.max_side_len": _MOST_PIXELS}
    )

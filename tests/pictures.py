"""Small images and PDFs for the tests."""

import io
import random

from PIL import Image


def picture(seed=0, size=(64, 48), format="PNG"):
    """Noise, so that it neither compresses nor occurs by chance."""
    image = Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1]))
    image.save(file := io.BytesIO(), format)
    return file.getvalue()


def scan(pages=2):
    first, *rest = (Image.new("RGB", (60, 80), (200, 10 * n, 0)) for n in range(pages))
    first.save(file := io.BytesIO(), "PDF", save_all=True, append_images=rest)
    return file.getvalue()

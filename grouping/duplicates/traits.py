"""What a picture file holds beyond the 8-bit sRGB picture by which it is compared."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, JpegImagePlugin

from common.data.readers import pictures, profiles

# The later a format stands here, the likelier it is the original's. Lossless ones come after all.
# A file in CMYK was converted for print, whatever its format.
LOSSY = ("CMYK", "WEBP", "AVIF", "JPEG2000", "JPEG", "HEIF")
FULL_PALETTE = 200  # A palette with this many colours besides greys was too small for its picture.
TIMES = ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal


@dataclasses.dataclass(frozen=True, eq=False)
class Traits:
    """The defaults describe an image in memory."""

    hides_content: bool = False  # It has further frames, more than 8 bits, or transparency.
    taken: str = ""  # The time at which the camera took it.
    has_place: bool = False
    has_profile: bool = False  # Its colours may lie outside sRGB.
    has_palette: bool = False
    has_all_colours: bool = True  # Nothing shows that its palette was too small.
    format_rank: int = len(LOSSY)
    jpeg_settings: dict[str, Any] | None = None  # With these, Pillow compresses as this JPEG was.
    file_size: int = 0

    @property
    def is_lossless(self) -> bool:
        return self.format_rank == len(LOSSY)

    @property
    def fidelity(self) -> tuple[int, int, int]:
        """Ranks files of one picture by their format, a JPEG's quality, and then their size."""
        steps = self.jpeg_settings["qtables"].get(0, ()) if self.jpeg_settings else ()
        return self.format_rank, -sum(steps), self.file_size


def of_file(path: str) -> Traits:
    with pictures.opened(path) as image:
        mode, settings = pictures.mode_of(image), None
        hides_content = pictures.dtype_of(image) != np.uint8 or pictures.is_animated(image)
        if mode == "RGBA" and not hides_content:
            hides_content = image.convert(mode).getchannel("A").getextrema()[0] < 255
        if image.format in pictures.JPEGS and image.mode != "CMYK":
            sampling = JpegImagePlugin.get_sampling(image)
            settings = {"qtables": image.quantization, "subsampling": sampling}
        kind = "CMYK" if image.mode == "CMYK" else "JPEG" if settings else image.format
        palette = image.convert("RGB").getcolors() if image.mode == "P" else []
        try:
            exif = image.getexif()
            times = list(map(exif.get_ifd(ExifTags.IFD.Exif).get, TIMES))
            has_place = ExifTags.GPS.GPSLatitude in exif.get_ifd(ExifTags.IFD.GPSInfo)
        except pictures.DAMAGE:  # Damaged metadata does no harm to the picture.
            times, has_place = [], False
        return Traits(
            hides_content,
            " ".join(str(each) for each in times if each),
            has_place,
            image.mode != "CMYK" and bool(profiles.transform_of(image, mode)),
            image.mode == "P",
            sum(len(set(colour)) > 1 for _, colour in palette) < FULL_PALETTE,
            LOSSY.index(kind) if kind in LOSSY else len(LOSSY),
            settings,
            Path(path).stat().st_size,
        )

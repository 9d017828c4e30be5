"""Writing augmented copies of a training split, as a data set of its own."""

import zlib
from functools import cache
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from segment.core.bands import Bands
from segment.core.errors import require
from segment.core.files import atomic, write_text
from segment.core.images import JPEG_SUFFIXES, UPRIGHT
from segment.core.labels import VOID, Labels
from segment.core.outputs import clear
from segment.core.progress import progress
from segment.core.tables import write_csv
from segment.data.dataset import Dataset, Entry
from segment.data.likeness.copies import COPY_MARK
from segment.data.loading.transforms import Augmentation

WRITES = ("images", "masks", "classes.csv", "train.txt", "val.txt")


def write_augmented(
    dataset: Dataset, augment: Augmentation, copies: int, seed: int, folder: Path
) -> None:
    """`copies` of each training pair, and the validation pairs as they are."""
    places = (Path(entry.pair.photo).resolve() for entry in dataset.entries.values())
    own = folder.resolve() / "images"
    require(
        not any(place.is_relative_to(own) for place in places),
        f"{folder} holds the data that is to be augmented. Choose another output=.",
    )
    clear(folder, ["images", "masks"])  # an earlier run may have made more copies
    train, val = dataset.sides["train"], dataset.sides["val"]
    copied = [[f"train/{_flat(e)}{COPY_MARK}{n + 1}" for n in range(copies)] for e in train]
    kept = [f"val/{_flat(entry)}" for entry in val]
    # The lists come first, so that an interrupted run is refused for its missing files.
    write_text(folder / "train.txt", "".join(f"{name}\n" for names in copied for name in names))
    write_text(folder / "val.txt", "".join(f"{name}\n" for name in kept))
    _write_classes(folder / "classes.csv", dataset.labels)

    def multiply(place: int) -> None:
        sample = dataset.read(train[place])
        for copy, name in enumerate(copied[place]):
            image, mask = augment(sample, (seed, copy, place))
            _write_photo(f"{folder}/images/{name}", image, _is_jpeg(train[place]))
            _write_mask(f"{folder}/masks/{name}", mask, dataset.labels)

    def keep(place: int) -> None:
        entry, name = val[place], kept[place]
        image, mask = dataset.read(entry)
        source = Path(entry.pair.photo)
        # A copy of the file would look different where our settings scale it or do not turn it.
        turned = entry.info.exif_doubt or entry.info.orientation != UPRIGHT
        is_whole = entry.pair.part is None and dataset.bands == Bands()
        if is_whole and not (turned or entry.info.ranges) and dataset.settings.exif:
            with atomic(folder / "images" / f"{name}{source.suffix}") as scratch:
                source.copy(scratch)
        else:
            _write_photo(f"{folder}/images/{name}", image, jpeg=False)
        _write_mask(f"{folder}/masks/{name}", mask, dataset.labels)

    for title, work, count in (("Augmenting", multiply, len(train)), ("Copying", keep, len(val))):
        with dataset.mapping() as map_items:
            list(progress(map_items(work, range(count)), title, total=count, unit="pair"))


def _flat(entry: Entry) -> str:
    return entry.name.replace("/", "~")


def _is_jpeg(entry: Entry) -> bool:
    return str(entry.pair.photo).lower().endswith(JPEG_SUFFIXES)


def _write_classes(path: Path, labels: Labels) -> None:
    rows = zip(labels.ids, labels.names, strict=True)
    write_csv(path, ({"id": number, "name": name} for number, name in rows))


def _write_photo(stem: str, image: np.ndarray, jpeg: bool) -> None:
    if image.shape[2] != 3:
        import tifffile

        with atomic(Path(f"{stem}.tif")) as scratch:
            tifffile.imwrite(scratch, image, photometric="minisblack", planarconfig="contig")
        return
    suffix = ".jpg" if jpeg else ".png"
    _, content = cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    with atomic(Path(stem + suffix)) as scratch:
        scratch.write_bytes(content)


def _write_mask(stem: str, mask: np.ndarray, labels: Labels) -> None:
    ids, palette = _mask_tables(labels)
    image, content = Image.fromarray(cv2.LUT(mask, ids)), BytesIO()
    if palette:
        image.putpalette(palette)
    image.save(content, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    with atomic(Path(f"{stem}.png")) as scratch:
        scratch.write_bytes(content.getbuffer())


@cache
def _mask_tables(labels: Labels) -> tuple[np.ndarray, bytes | None]:
    """The user's id of each class index, and a palette unless the ids need 16 bits for void."""
    ids = labels.id_table()
    if ids.dtype != np.uint8:
        return ids, None
    palette = np.zeros((VOID + 1, 3), np.uint8)
    palette[[*labels.ids, VOID]] = Labels.of(labels.names).palette()[[*range(len(labels)), VOID]]
    return ids, palette.tobytes()

"""`python -m segment.suggest`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from segment.core.errors import require
from segment.core.keys import Key, Output, Place, Trust, checked
from segment.core.outputs import Result, claim

if TYPE_CHECKING:
    from segment.data.dataset import Entry

WRITES = ("suggested.txt", "report.html")
_SHOWN, _SIDE = 300, 256
_VOTERS, _VOTERS_WITH_A_MODEL = 1000, 200
"""So many photos stand for all, which keeps memory and the model's work flat."""


@checked
def suggest(
    input: Annotated[Place, Key("a folder tree of photos, of which some may be labelled")],
    *,
    count: Annotated[int, Key("how many to choose", least=1)] = 30,
    checkpoint: Annotated[Place | None, Key("a model so far, whose doubts then count")] = None,
    encoder: Annotated[str, Key("the timm ViT that tells photos apart")] = (
        "vit_small_patch14_dinov2.lvd142m"
    ),
    weights: Annotated[str | None, Key("the encoder's, as model.weights takes them")] = "DEFAULT",
    device: Annotated[str, Key("cpu, cuda, cuda:1, mps")] = "auto",
    trust: Trust = False,
    output: Output = None,
) -> Result:
    """Choose the photos to label next.

    python -m segment.suggest input=photos count=30
    python -m segment.suggest input=photos count=30 checkpoint=outputs/my_run
    """
    import numpy as np

    from segment.core.bands import as_picture
    from segment.core.excerpts import evenly
    from segment.core.files import write_text
    from segment.core.geometry import resize_photo, with_longer_side
    from segment.core.images import read_photo
    from segment.core.progress import progress
    from segment.data.record import Record
    from segment.data.settings import Settings
    from segment.data.splits.groups import Groups
    from segment.inference.loading import load_predictor
    from segment.inference.suggesting import Embedder, cover, doubts
    from segment.reports.pages import picture_uri, write_page

    root = Path(input).expanduser().absolute()
    photos, labelled = _photos(root)
    predictor = load_predictor(checkpoint, trust=trust, device=device) if checkpoint else None
    groups, embed = Groups(photos, Settings(root)), Embedder(encoder, weights, device)
    if predictor:
        record = Record.from_json(predictor.card.data)
        known = groups.copies_of(record.train + record.val)
        labelled |= {str(photo.pair.photo) for photo in photos if photo.name in known}
    names = [str(photo.pair.photo) for photo in photos]
    done = [place for place, name in enumerate(names) if name in labelled]
    others = [place for place, name in enumerate(names) if name not in labelled]
    require(others, f"All the photos in {root} are labelled. Give a folder with new ones.")

    def glance(photo: Entry) -> np.ndarray:
        """A large JPEG is decoded at a fraction of its size, and of the cost."""
        return as_picture(read_photo(photo.pair.photo, shrink=min(photo.size) // _SIDE))

    voters = evenly(others, _VOTERS_WITH_A_MODEL if predictor else _VOTERS)
    votes = np.ones(len(voters), np.float32)
    if predictor:
        votes[:] = doubts(predictor, [names[place] for place in voters])
    small = (resize_photo(glance(photo), embed.size) for photo in photos)
    vectors = embed(progress(small, "Looking at the photos", total=len(names)))
    family = groups.copy_families()
    places = cover(vectors, done, voters, votes, np.array(family), count)
    chosen = [names[place] for place in places]

    def figure(place: int) -> dict[str, str]:
        photo = glance(photos[place])
        uri = picture_uri(resize_photo(photo, with_longer_side(photo.shape[:2], _SIDE)))
        return {"name": Path(names[place]).relative_to(root).as_posix(), "uri": uri}

    said = f"{len(chosen)} of {len(others):,} photos without labels; {len(done):,} have labels."
    with claim(output, "suggest", WRITES) as folder:
        write_text(folder / WRITES[0], "".join(f"{name}\n" for name in chosen))
        figures = map(figure, places[:_SHOWN])
        write_page(folder / WRITES[1], "suggest.html", root=root, said=said, figures=figures)
    summary = f"Chose {said}\nWrote {folder}: {', '.join(WRITES)}."
    return Result(folder, {"photos": chosen}, summary)


def _photos(root: Path) -> tuple[list[Entry], set[str]]:
    """All under `root` that are no masks, and the names of those that have labels there."""
    from segment.data.findings import Findings
    from segment.data.layouts.detection import NoLabels, list_data
    from segment.data.settings import Settings
    from segment.data.unlabelled import read_unlabelled

    pairs = []
    with suppress(NoLabels):  # there need be no labels yet
        pairs = [pair for pair in list_data(Settings(root), Findings()).pairs if pair.mask]
    photos = read_unlabelled(root, findings := Findings(), but=(pair.mask for pair in pairs))
    findings.log_warnings()
    require(photos, f"There are no photos in {root}. Give another input=.")
    return photos, {str(Path(pair.photo)) for pair in pairs if not pair.predicted}


if __name__ == "__main__":
    from segment.cli.main import run

    run("suggest")

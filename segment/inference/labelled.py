"""Predicting a data set's images, to set each prediction against its mask."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from segment.core.progress import progress
from segment.data.dataset import Dataset, Item, Sample
from segment.inference.objects.ground import Grid
from segment.inference.prediction import Prediction
from segment.inference.predictor import Input, Predictor
from segment.inference.reading import ImageFile


def examine_each[Result](
    predictor: Predictor,
    dataset: Dataset,
    items: Sequence[Item],
    examine: Callable[[Item, Sample, Prediction], Result],
    title: str,
) -> Iterable[Result]:
    """In order. `examine` runs in the predictor's threads, so work on all pixels belongs there."""

    def grid_of(item: Item) -> Grid | None:
        """Cleaning up then has the units that it has in `predict`."""
        if not (predictor.options.min_area or predictor.options.close_gaps):
            return None
        return ImageFile(Path(dataset.entries[item.name].pair.photo), dataset.bands).grid

    def work(batch: Sequence[Item]) -> list[Result]:
        samples = [dataset.read(item) for item in batch]
        inputs = [Input(s.image, grid=grid_of(i)) for i, s in zip(batch, samples, strict=True)]
        return list(map(examine, batch, samples, predictor.finish(inputs), strict=True))

    return progress(predictor.map(work, items, Item.area), title, total=len(items), unit="image")

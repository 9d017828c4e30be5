"""Where models lie on disk: a run folder's checkpoints, and an export's file."""

from pathlib import Path

from segment.core.errors import UserError
from segment.core.keys import Place

EXPORT_FILE = "model.onnx"


def best_checkpoint(run: Path) -> Path:
    return run / "checkpoints" / "best.ckpt"


def last_checkpoint(run: Path) -> Path:
    return run / "checkpoints" / "last.ckpt"


def has_checkpoint(run: Path) -> bool:
    return best_checkpoint(run).exists() or last_checkpoint(run).exists()


def find_model(path: Place) -> Path:
    """The model file that `path` stands for: itself, a run's best, or the export in it."""
    path = Path(path).expanduser()
    # A run that stopped before its first validation has no best yet.
    for file in (path, best_checkpoint(path), last_checkpoint(path), path / EXPORT_FILE):
        if file.is_file():
            return file
    cause = "holds no checkpoint" if path.is_dir() else "does not exist"
    of_sweep = " For a sweep, segment.compare names the best run." * any(path.glob("*/run.json"))
    raise UserError(f"{path} {cause}. Give a .ckpt, an .onnx or a run folder.{of_sweep}")

"""Try every model with every feature, on miniature data. Each pair must work or be refused.

python benchmarks/combinations.py [MODEL ...]
"""

import io
import os
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from lightning.pytorch import Callback
from measuring import print_header, print_row, read_json
from measuring import segment as command
from timings import MODELS

import segment
from segment.core.errors import UserError
from segment.data.shapes import write_shapes

PRECISIONS = ("fp32", "bf16", "fp16")
VIEWS = {"flip": True, "scales": [0.75, 1, 1.25], "tile": 64}


class Interrupt(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 3 and not trainer.ckpt_path:
            signal.raise_signal(signal.SIGINT)


class Trial:
    """Each public method tries one feature in one precision, on the run of `train`."""

    def __init__(self, model, precision, data, folder):
        self.precision, self.folder, self.run = precision, folder, folder / "train"
        self.photo = next((data / "images").iterdir())
        self.keys = [f"model={model}", "model.weights=null", f"precision={precision}", "epochs=2"]
        self.keys += ["data=folder", f"data.root={data}", "data.val_ratio=0.25", "data.zoom=1"]
        self.keys += ["data.size=[64,64]", "data.batch_size=4", "features.views=1"]

    def train(self):
        segment.fit(*self.keys, f"output={self.run}")

    def resume(self):
        run, stop = self.folder / "resume", "+trainer.callbacks.stop={_target_:__main__.Interrupt}"
        with suppress(KeyboardInterrupt):
            segment.fit(*self.keys, stop, f"output={run}")
        assert read_json(run / "run.json")["status"] == "interrupted"
        segment.fit(f"resume={run}", "trust=true")
        ours, unbroken = (torch.load(r / "checkpoints/last.ckpt") for r in (run, self.run))
        torch.testing.assert_close(ours["state_dict"], unbroken["state_dict"], rtol=0, atol=0)

    def two_ranks(self):
        command("train", *self.keys, "trainer.devices=2", f"output={self.folder}/ranks")

    def native(self):
        segment.fit(*self.keys, "data.resize=native", "epochs=1", f"output={self.folder}/native")

    def tiles_and_tta(self):
        predictor = segment.load(self.run, precision=self.precision, batch_size=2, **VIEWS)
        assert np.isfinite(predictor(self.photo).logits).all()

    def export(self):
        command("export", f"checkpoint={self.run}", f"output={self.folder}/float")
        ours, exported = (
            segment.load(model, precision="fp32", batch_size=2, **VIEWS)(self.photo).logits
            for model in (self.run, self.folder / "float")
        )
        np.testing.assert_allclose(exported, ours, atol=2e-3 * abs(ours).max())

    def int8(self):
        keys = ("int8=true", "max_loss=100", f"output={self.folder}/int8")
        command("export", f"checkpoint={self.run}", *keys)
        assert np.isfinite(segment.load(self.folder / "int8", **VIEWS)(self.photo).logits).all()


FEATURES = [name for name in vars(Trial) if not name.startswith("_")]


def outcome(attempt):
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            attempt()
    except UserError as refusal:
        return f"refused: {refusal}"
    except (Exception, SystemExit) as error:
        return f"FAILED: {error!r:.300}"
    return "works"


if __name__ == "__main__":
    print_header("Model", "Precision", *FEATURES)
    for model in sys.argv[1:] or MODELS:
        for precision in PRECISIONS:
            with TemporaryDirectory() as scratch:
                os.environ["SEGMENT_CACHE"] = f"{scratch}/cache"
                write_shapes(data := Path(scratch, "data"), images=12, size=(80, 100))
                trial = Trial(model, precision, data, Path(scratch))
                cells = [outcome(trial.train)]
                if cells == ["works"]:
                    cells += [outcome(getattr(trial, feature)) for feature in FEATURES[1:]]
                print_row(model, precision, *cells)

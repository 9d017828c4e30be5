"""`python -m segment.check`."""

from segment.core.errors import UserError
from segment.core.keys import Output, checked
from segment.core.outputs import Incomplete, Result, claim
from segment.data.settings import Augment, Data, augment_config, data_config


@checked
def check(data: Data, *, augment: Augment = "default", output: Output = None) -> Result:
    """Decode a whole data set, and report what it holds and what is wrong with it.

    python -m segment.check data=folder data.root=my_data
    """
    from segment.data.loading.mirroring import augmentation_for
    from segment.data.opening import audit
    from segment.reports.check import WRITES, class_table, write_check

    augment = augment_config(augment)
    found = audit(data_config(data))
    augmentation = augmentation_for(found.dataset, augment)
    with claim(output, "check", WRITES) as folder:
        content = write_check(found, augmentation, folder)
    wrote = f"Wrote {folder}: {', '.join(WRITES)}."
    try:
        found.accept()
    except UserError as errors:
        raise Incomplete(str(errors), Result(folder, content, wrote)) from None
    return Result(folder, content, f"{class_table(content)}\n{wrote}")


if __name__ == "__main__":
    from segment.cli.main import run

    run("check")

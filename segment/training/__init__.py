"""The LightningModule, and what drives it: losses, schedules, callbacks and the run."""

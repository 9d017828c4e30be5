"""Callbacks that cause real faults at a chosen step, once."""

import os
import resource
import signal
import subprocess
import sys
import time

import psutil
import torch
from lightning.pytorch import Callback


class Fault(Callback):
    def __init__(self, step, name="SIGINT"):
        self.step, self.name = step, name

    def on_train_batch_start(self, trainer, module, *_):
        if trainer.global_step == self.step and not trainer.ckpt_path:
            self.strike(trainer, module)


class Signal(Fault):
    def strike(self, trainer, module):
        if trainer.is_global_zero:
            signal.raise_signal(signal.Signals[self.name])


class SignalGroup(Fault):
    """As a terminal's Ctrl-C and a cluster's SIGTERM do: to every process of the command."""

    def strike(self, trainer, module):
        if trainer.is_global_zero:
            os.killpg(0, signal.Signals[self.name])


class SignalEveryProcess(Fault):
    """As a system that shuts down does."""

    def strike(self, trainer, module):
        if trainer.is_global_zero:
            family = psutil.Process(os.getsid(0))
            pids = [str(process.pid) for process in (family, *family.children(recursive=True))]
            program = "import os, sys; [os.kill(int(pid), 15) for pid in sys.argv[1:]]"
            subprocess.run([sys.executable, "-c", program, *pids], check=True)


class SignalEveryProcessInValidation(SignalEveryProcess):
    def on_train_batch_start(self, *_):
        pass

    def on_validation_start(self, trainer, module):
        if trainer.global_step == self.step:
            self.strike(trainer, module)
            time.sleep(2)  # for whatever the signal ends to end


class KillWhileSaving(Fault):
    def strike(self, trainer, module):
        os.fsync = lambda file: (os.ftruncate(file, 999), signal.raise_signal(signal.SIGKILL))


class FillDisk(Fault):
    def strike(self, trainer, module):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, resource.RLIM_INFINITY))


class Poison(Fault):
    def strike(self, trainer, module):
        next(module.parameters()).data.fill_(torch.nan)


class ExhaustMemory(Fault):
    def strike(self, trainer, module):
        torch.empty(2**60, dtype=torch.uint8)


def fault(kind, step, name="SIGINT"):
    return f"+trainer.callbacks.fault={{_target_:faults.{kind},step:{step},name:{name}}}"

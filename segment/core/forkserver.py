"""Imported by the fork server alone, to set it up."""

import os
import signal

from segment.core.process import STOP_SIGNALS, exit_quickly, tune_process

# Its children are lost with it, so it sits out a signal to every process while they save. It ends
# by itself after the last of them.
signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
os.register_at_fork(after_in_child=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS))
tune_process()
exit_quickly()

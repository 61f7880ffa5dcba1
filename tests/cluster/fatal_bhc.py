"""Preloaded into a Dask worker, so that any `bhc` job kills it."""

import os
import signal

from kentron.methods import bhc

bhc.bhc = lambda source, options: os.kill(os.getpid(), signal.SIGKILL)

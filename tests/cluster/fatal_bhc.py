"""Preloaded into a Dask worker, so that any `bhc` job kills it."""

import os
import signal

from kentron.tasks import bhc

bhc.run = lambda work: os.kill(os.getpid(), signal.SIGKILL)

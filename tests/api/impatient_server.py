"""The real server, with deadlines short enough to wait for."""

from kentron.api import server
from kentron.cli import app

server.STALL_SECONDS, server.GRACE_SECONDS = 1, 1
app()

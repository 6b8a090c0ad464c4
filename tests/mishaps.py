"""Faults to hand to `Command(before=...)`. They strike at a counted write, and so at one place on any machine."""

import ctypes
import errno
import multiprocessing
import os
import stat
import sys
from contextlib import contextmanager

from mlplab.training.callbacks import checkpoint


def _watch_writes(folder, watcher):
    """Calls `watcher(count)` before each change beneath the folder, here and in forked workers."""
    count = multiprocessing.get_context("fork").Value("i", 0)
    checkpoint.SECONDS_BETWEEN_BESTS = 0  # or the number of writes would depend on the clock

    def audit(event, details):
        writes = event == "os.rename" or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
        if writes and str(details[0]).startswith(str(folder)):
            with count.get_lock():
                count.value += 1
                watcher(count.value)

    sys.addaudithook(audit)


def count_writes(folder, tally):
    _watch_writes(folder, lambda count: tally.write_text(str(count)))


def signal_at_write(folder, at, number):
    """To the command's whole process group, as a terminal or a job scheduler sends it."""
    os.setpgid(0, 0)
    _watch_writes(folder, lambda count: count == at and os.killpg(0, number))


def fill_disk_at_write(folder, at):
    def refuse(count):
        if count >= at:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    _watch_writes(folder, refuse)


def heed_permissions():
    """Root gives up the capabilities that let it ignore them."""
    if os.geteuid() == 0:
        header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()  # version 3, this process
        assert ctypes.CDLL(None).capset(header, nothing) == 0


@contextmanager
def read_only(folder):
    modes = {path: path.stat().st_mode for path in (folder, *folder.rglob("*"))}
    for path, mode in modes.items():
        path.chmod(mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))
    try:
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)

"""Save a traced case in a process of its own, as Paddle 3.3 crashes or raises at random when it traces some loops."""

import multiprocessing
import os

from tests.harness.building import save_case
from tests.harness.cases import load_family
from tests.harness.installed import PIR, import_paddle

import_paddle()  # once, in the server that the processes are forked from
_FRESH = multiprocessing.get_context("spawn")
_FORKED = multiprocessing.get_context("forkserver") if os.name == "posix" else _FRESH
_FORKED.set_forkserver_preload([__name__])
# A fork starts at once, but shares its addresses and its hashes with the last, and so might fail as that one did.
_ATTEMPTS = [_FORKED, *[_FRESH] * 5]


def save_named_case(family, name, folder):
    if not load_family(PIR, family)[name].jit:
        _save(family, name, folder)
        return
    for context in _ATTEMPTS:
        process = context.Process(target=_save, args=(family, name, folder))
        process.start()
        process.join()
        if process.exitcode == 0:  # Only Paddle runs there. A case that it cannot save fails every attempt.
            break
    assert process.exitcode == 0, f"Paddle did not save {family}-{name}"


def _save(family, name, folder):
    save_case(load_family(PIR, family)[name], folder)

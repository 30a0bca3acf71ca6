"""Record cases with the installed Paddle: the legacy ones under 1.8.5, the modern ones under 2.6.2."""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import traceback
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

from tests.harness.building import build_case
from tests.harness.cases import TESTS, families, load_family
from tests.harness.installed import FLUID, PDMODEL, release
from tests.harness.recordings import read_family, recording_path, to_entry, write_family
from tests.harness.stamps import make_stamp, read_stamps, write_stamps

SECONDS_A_CASE = 60


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.harness.record", description=__doc__)
    parser.add_argument("families", nargs="*", metavar="family", help="default: all")
    parser.add_argument("-k", default="", metavar="TEXT", help="record only the cases whose names contain this")
    parser.add_argument("-v", action="store_true", help="show the whole of each error")
    arguments = parser.parse_args()
    if os.environ.get("PYTHONHASHSEED") != "0":  # Paddle lists a block's inputs in the order of a set
        command = [sys.executable, "-m", "tests.harness.record", *sys.argv[1:]]
        os.execve(sys.executable, command, {**os.environ, "PYTHONHASHSEED": "0"})
    if release() not in (FLUID, PDMODEL):
        parser.error(f"recording needs Paddle {FLUID} or {PDMODEL}, and this Python has {release()}")
    known = families(release())
    for family in sorted(set(arguments.families) - set(known)):
        parser.error(f"Paddle {release()} has no family '{family}'. It has: {', '.join(known)}")
    if not arguments.families:
        for path in recording_path(release(), "any").parent.glob("*.npz"):
            if path.stem not in known:
                path.unlink()
    failures = [record_family(family, arguments.k, arguments.v) for family in arguments.families or known]
    return 1 if any(failures) else 0


def record_family(family, text, verbose):
    """Return the number of failures."""
    try:
        cases = load_family(release(), family)
    except Exception as error:
        print(f"FAILED to import {family}: {describe(error, verbose)}")
        return 1
    old = read_family(release(), family)
    entries = {name: old.get(name) for name in cases}
    chosen = [name for name in cases if text in name]
    worker = start_worker()
    for name in chosen:
        try:
            entries[name], problem = worker.submit(record_case, family, name, verbose).result()
        except BrokenProcessPool:
            entries[name], problem = None, f"Paddle crashed, or ran for over {SECONDS_A_CASE} s"
            worker = start_worker()
        if problem:
            print(f"FAILED {family}-{name}: {problem}", flush=True)
    worker.shutdown()
    write_family(release(), family, entries)
    stamp_family(family, {name: cases[name] for name in chosen})
    failures = sum(entries[name] is None for name in chosen)
    size = recording_path(release(), family).stat().st_size / 1000
    print(f"{release()} {family}: {len(chosen) - failures} recorded, {failures} failed, {size:.0f} kB", flush=True)
    return failures


def stamp_family(family, just_recorded):
    """The other cases keep their stamps, and so still fail if they have changed."""
    entries = {name: entry for name, entry in read_family(release(), family).items() if entry}
    stamps = dict(read_stamps(release()).get(family, {}))
    for name in just_recorded.keys() & entries.keys():
        stamps[name] = make_stamp(release(), family, just_recorded[name], entries[name])
    write_stamps(release(), family, {name: stamp for name, stamp in stamps.items() if name in entries})


def start_worker():
    """A fork has Paddle imported already, and its crash costs only one case."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))


def record_case(family, name, verbose):
    signal.alarm(SECONDS_A_CASE)
    try:
        with tempfile.TemporaryDirectory() as folder:
            return to_entry(build_case(load_family(release(), family)[name], folder)), None
    except Exception as error:
        return None, describe(error, verbose)
    finally:
        signal.alarm(0)


def describe(error, verbose):
    if verbose:
        return traceback.format_exc()
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename.startswith(str(TESTS / "cases"))]
    # Paddle puts its stacks first and the cause last.
    cause = " ".join(str(error).split("Error Message Summary:")[-1].split()).strip("- ")
    cause = cause if len(cause) < 500 else f"{cause[:150]} ... {cause[-350:]}"
    return f"{f'line {lines[-1]}: ' if lines else ''}{type(error).__name__}: {cause}"


if __name__ == "__main__":
    sys.exit(main())

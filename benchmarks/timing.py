"""What the benchmarks share."""

import statistics
import subprocess
import sys
import time

COMMAND = sys.executable, "-m", "napari_lungnodule"
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"
)


def seconds(work, *arguments, repeats=3, **keywords):
    """The median wall time of some calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work(*arguments, **keywords)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def once(work, *arguments, **keywords):
    return seconds(work, *arguments, repeats=1, **keywords)


def report(name, taken, peer=None, peer_name=""):
    ratio = f"{peer / taken:8.1f}× as fast as {peer_name} ({peer:.3g} s)" if peer else ""
    print(f"  {name:<52}{taken:9.3f} s{ratio}", flush=True)


def run(*command):
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout


def peak_gb(*command):
    """The most memory that a command takes. Not on Windows."""
    return int(run(sys.executable, "-c", _PEAK, *command)) / 1e9

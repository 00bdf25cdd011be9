"""What the benchmarks share."""

import statistics
import time


def seconds(work, *arguments, repeats=3, **keywords):
    """The median wall time of some calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work(*arguments, **keywords)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def report(name, taken, peer=None, peer_name=""):
    ratio = f"{peer / taken:8.1f}× as fast as {peer_name} ({peer:.3g} s)" if peer else ""
    print(f"  {name:<52}{taken:9.3f} s{ratio}", flush=True)

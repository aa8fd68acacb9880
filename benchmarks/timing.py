"""Timing and table output for the benchmarks."""

import time


def time_call(function, *arguments, **options):
    """Return the wall-clock seconds of one call."""
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def measure_min_seconds(function, repeat_count=5):
    """Return the shortest time of `repeat_count` calls, after one warm-up call."""
    function()
    return min(time_call(function) for _ in range(repeat_count))


def print_table(title, header, rows):
    """Print a Markdown table, flushing each row as `rows` yields it."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)

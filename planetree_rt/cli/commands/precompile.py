"""`planetree precompile`: compile every kernel ahead of time."""

import multiprocessing
import signal
import time
lazy from concurrent.futures import ProcessPoolExecutor, as_completed

import click

from planetree_rt.cli.printing import print_line
from planetree_rt.cli.terminal import show_progress_bar
lazy from planetree_rt.cli.warm_up import WARM_UP_JOBS, run_warm_up_job


@click.command()
def command() -> None:
    """Compile every kernel now, so that no later command has to.

    Run it once after installing or upgrading. It uses all cores.
    """
    start_time = time.monotonic()
    pool = ProcessPoolExecutor(
        mp_context=multiprocessing.get_context("spawn"),
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    try:
        with show_progress_bar() as progress:
            futures = [pool.submit(run_warm_up_job, index) for index in range(len(WARM_UP_JOBS))]
            progress("Compiling kernels", 0)
            for completed_count, _ in enumerate(as_completed(futures), 1):
                progress("Compiling kernels", completed_count / len(futures))
    finally:
        pool.terminate_workers()  # on Ctrl-C, does not wait for the running jobs
    if sum(future.result() for future in futures):  # raises the error of any failed job
        print_line(f"Compiled all kernels in {time.monotonic() - start_time:.0f} seconds.")
    else:
        print_line("All kernels were already compiled.")

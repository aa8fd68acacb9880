from threadpoolctl import threadpool_info, threadpool_limits

from planetree_trainer.learners.array_ops import limit_blas_threads


def get_blas_thread_counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_limit_lasts_until_last_context_exits():
    with threadpool_limits(2, "blas"):
        original_counts = get_blas_thread_counts()
        first, second = limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)  # as when another thread finishes first
            assert get_blas_thread_counts() <= {1}
        assert get_blas_thread_counts() == original_counts

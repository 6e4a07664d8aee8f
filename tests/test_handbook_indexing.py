"""A first question says that the handbook is being indexed, for as long as that takes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from workbench import Workbench
from workbench.rag.expansion import stored_vectors
from workbench.rag.library import HANDBOOK


@pytest.mark.slow
def test_a_second_caller_hears_how_far_the_first_has_come(tmp_path):
    begun = threading.Event()
    heard = threading.Event()
    first_shares = []
    second_shares = []

    def first(_doing, share):
        first_shares.append(share)
        begun.set()
        assert heard.wait(60)

    def second(_doing, share):
        second_shares.append(share)
        heard.set()

    with Workbench(home=tmp_path) as bench, ThreadPoolExecutor(1) as thread:
        library = bench.internals.services.library
        indexing = thread.submit(library.index, "one", HANDBOOK, first)
        assert begun.wait(60)
        assert library.index("another", HANDBOOK, second) is indexing.result()
    assert second_shares == sorted(second_shares) and set(second_shares) <= set(first_shares)


def test_stored_questions_report_their_progress_only_while_they_are_embedded(bench, tmp_path):
    embedder = bench.internals.services.models.embedder
    texts = [f"question {number}" for number in range(256)]
    shares = []
    vectors = stored_vectors(texts, embedder, tmp_path, shares.append)
    np.testing.assert_array_equal(vectors, embedder.embed(texts))
    stored_vectors(texts, embedder, tmp_path, shares.append)
    assert shares == [0, 0.5]

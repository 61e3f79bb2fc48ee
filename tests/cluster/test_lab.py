"""Test files run side by side, each with a lab of its own."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.lab import Lab, why_not

WRITE = "import s3fs, sys; s3fs.S3FileSystem().pipe('bucket/' + sys.argv[1], b'x' * 5000)"
LIST = "import s3fs; print(*s3fs.S3FileSystem().glob('bucket/from-*'))"


def test_two_stores_that_start_together_stay_apart():
    if reason := why_not():
        pytest.skip(reason)
    with Lab() as first:
        with Lab() as second, ThreadPoolExecutor() as threads:
            list(threads.map(Lab.start_s3, [first, second]))
            first.python(WRITE, "from-first")
            second.python(WRITE, "from-second")
            assert second.python(LIST).split() == ["bucket/from-second"]
        first.python(WRITE, "from-first-again")
        assert first.python(LIST).split() == ["bucket/from-first", "bucket/from-first-again"]

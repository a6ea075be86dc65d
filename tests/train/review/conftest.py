from contextlib import ExitStack

import pytest

from tests.support import review as support
from upcall.events.writers import write_events
from upcall_train.review import open_review
from upcall_train.review.options import ReviewOptions
from upcall_train.review.server import create_app
from upcall_train.review.view_model import DetectionViewModel

STARTS_S = (5, 15, 25, 35, 45, 55)
SCORES = (0.9, 0.3, 0.7, 0.55, 0.99, 0.4)


@pytest.fixture
def events(tmp_path):
    file = support.write_recording(tmp_path / "audio" / "bay.wav", 60, STARTS_S)
    return [
        support.make_event(start_s, score, file=file)
        for start_s, score in zip(STARTS_S, SCORES, strict=True)
    ]


@pytest.fixture
def table(tmp_path, events):
    write_events(events, tmp_path / "calls.csv")
    return tmp_path / "calls.csv"


@pytest.fixture
def create_client():
    """Return a function that opens a source, and returns a test client and the API's path."""
    with ExitStack() as stack:

        def create(source, thresholds=None, output_directory=None, **options):
            review = stack.enter_context(open_review(source, output_directory))
            view_model = DetectionViewModel(review, ReviewOptions(thresholds, **options))
            client = create_app(view_model).test_client()
            return client, "/" + client.get("/review").json["api"]

        yield create

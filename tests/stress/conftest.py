"""With CTXMW_LONG=1 the tests here try far more cases, and new ones each time."""

import os

import pytest
from hypothesis import HealthCheck, settings

from ctxmw.testing import FakeProvider
from tests.conformance.world import Model
from tests.hosts.process import finish_background_work

LONG = bool(os.environ.get("CTXMW_LONG"))


def cases(quick, **more):
    """Hypothesis settings for a test that tries `quick` cases in an ordinary run."""
    examples = quick * (50 if LONG else 1)
    checks = list(HealthCheck)  # they measure time
    return settings(
        max_examples=examples, derandomize=not LONG, database=None, deadline=None, suppress_health_check=checks, **more
    )


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def provider(model):
    with FakeProvider(model, window=2_000) as provider:
        yield provider
        finish_background_work()

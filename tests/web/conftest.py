import pytest

from tests.web.rig import FakeBackend, Site, serving


@pytest.fixture
def backend():
    return FakeBackend()


@pytest.fixture
def server(backend):
    with serving(backend) as started:
        yield started


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site")

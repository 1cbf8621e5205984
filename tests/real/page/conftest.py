import pytest

from tests.real.conftest import own_network
from tests.real.page.site import checked_page, chromium


@pytest.fixture(scope="module", autouse=True)
def namespace():
    """One for all tests of a module, since they share a browser."""
    with own_network():
        yield


@pytest.fixture(scope="module")
def browser(namespace):
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    yield from checked_page(browser)


@pytest.fixture
def phone(browser):
    yield from checked_page(browser, viewport={"width": 375, "height": 700}, has_touch=True, is_mobile=True)

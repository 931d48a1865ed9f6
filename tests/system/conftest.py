import pytest
from playwright.sync_api import expect

expect.set_options(timeout=30_000)

DEVICE_OPTIONS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True},
}


@pytest.fixture(params=DEVICE_OPTIONS)
def page(browser, request):
    """Run the test on each device. Fail on an uncaught script error or a request to an external host."""
    context, errors = browser.new_context(**DEVICE_OPTIONS[request.param]), []

    def record_external_request(http_request):
        if not http_request.url.startswith(("http://127.0.0.1:", "blob:")):
            errors.append(http_request.url)

    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", record_external_request)
    yield page
    context.close()
    assert errors == []

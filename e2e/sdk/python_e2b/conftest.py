import os

import pytest

for name in ("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"):
    assert os.environ[name].startswith("http://127.0.0.1:"), f"{name} must be on loopback"
assert os.environ["E2B_DOMAIN"].startswith("localhost:")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"

import os

import pytest
from e2b import ALL_TRAFFIC, AsyncSandbox, AsyncSecret, Sandbox, Secret

# The server reaches api.example.com and elsewhere.example.com, which answer 401 without this.
KEY = os.environ["SERVICE_SECRET"]
STATUS = "curl -sk -o /dev/null -w '%{{http_code}}' {} || true".format


def rules(value):
    return {"api.example.com": [{"transform": {"headers": {"Authorization": value}}}]}


@pytest.fixture(scope="module")
def box():
    with Sandbox.create(timeout=600, allow_internet_access=False, network={"allow_public_traffic": False}) as made:
        yield made


def test_a_sandbox_starts_closed(box):
    assert box.commands.run(STATUS("https://api.example.com")).stdout == "000"
    info = box.get_info()
    assert (info.allow_internet_access, info.network["allow_public_traffic"]) == (False, False)


def test_a_random_placeholder_works_only_when_it_is_sent(box):
    secret = Secret.create("random", KEY, randomized_placeholder=True)
    value = f"Bearer {secret.placeholder}"
    box.update_network({"rules": rules(value)})
    assert box.commands.run(STATUS(f"-H 'Authorization: {value}' https://api.example.com")).stdout == "200"
    assert box.commands.run(STATUS("https://api.example.com")).stdout == "401"
    assert secret.placeholder not in str(box.get_info())
    box.update_network({"rules": rules(f"Bearer {Secret.fill('random')}")})
    assert box.commands.run(STATUS("https://api.example.com")).stdout == "502"


@pytest.mark.anyio
async def test_rules_outlast_a_pause_and_pass_to_a_fork(box):
    await AsyncSecret.create("async", KEY)
    same = await AsyncSandbox.connect(box.sandbox_id)
    await same.update_network({"allow_out": ["api.example.com"], "deny_out": [ALL_TRAFFIC], "rules": rules(f"Bearer {Secret.fill('async')}")})
    await same.pause()
    await same.connect()
    (fork,) = await same.fork()
    for each in (same, fork):
        assert (await each.commands.run(STATUS("https://api.example.com https://elsewhere.example.com"))).stdout == "200000"
    assert (await fork.get_info()).network["allow_public_traffic"] is False
    await fork.kill()

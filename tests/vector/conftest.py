import sys

import pytest

from toddle.engines.gym import hosts


@pytest.fixture(autouse=True, scope="module")
def forked_hosts(request):
    """Workers are forked with their libraries loaded. A test that is about starting them runs a script."""

    def start(*arguments):
        process = request.getfixturevalue("forkserver").Process(target=hosts._serve, args=arguments)
        process.start()
        return process

    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux":
            patch.setattr(hosts, "_start_process", start)
        yield

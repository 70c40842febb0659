import queue

import pytest

from rainband.actors.cluster.base.clock import SystemClock


@pytest.mark.timeout(20)
def test_a_wait_of_under_a_microsecond_ends():
    for n in range(3000):
        with pytest.raises(queue.Empty):
            SystemClock().queue().get(timeout=2e-7 * (1 + n % 10))

import asyncio

from tests.taps import fuzz


def test_mutated_messages_raise_nothing_in_any_listener():
    assert asyncio.run(fuzz.main(40)) > 100

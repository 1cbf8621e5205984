"""What the audio of all of a test's calls shares."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from monitor.soak.ports import Ports
from monitor.soak.prompt import Prompt
from monitor.synth.sender import Sender
from monitor.synth.source import Phase
from monitor.taps.tap import Deliver


@dataclass(slots=True, kw_only=True)
class Media:
    ports: Ports
    sender: Sender
    feed: Deliver
    prompt: Prompt | None
    """Without one, legs echo, unless a script speaks for them."""
    phases: Sequence[Phase]
    seed: int = 0
    next_number: Callable[[], int] = field(default_factory=lambda: itertools.count(1).__next__)
    started_at: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        """The clock of the phases."""
        return time.monotonic() - self.started_at

    def time_of(self, seconds: float) -> float:
        """From the clock of the phases to the system's."""
        return time.time() - self.seconds + seconds

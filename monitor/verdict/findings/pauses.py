"""The evidence that tells a harmless silence from an outage."""

from itertools import zip_longest

from monitor.verdict import policy
from monitor.verdict.call import Leg
from monitor.verdict.flow import SPURT_GAP_SECONDS, Flow
from monitor.verdict.hearing.activity import Sound
from monitor.verdict.route import RUN_ON_SECONDS, Direction
from monitor.verdict.spans import Span, intersection, length, overlap, union

# "Hello?" and "Can you hear me?" are short, and a wait for the answer follows.
_TRY_SECONDS, _SHORTEST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS, _TRIES_SHARE = 2.2, 1.1, 8.0, 0.6
_WORD_SECONDS, _FLUENT_SHARE = 0.35, 0.3
_RELAYED_SPEECH_SECONDS = 3.0
_SHORTEST_BEEP_SECONDS = 0.23  # A clear vowel can pass for a shorter tone.
_GREETING_SECONDS, _BEEP_SECONDS, _TALKED_OVER_SECONDS = 30.0, 2.0, 2.0


def suppresses_silence(leg: Leg, side: int) -> bool:
    """`side` is of the call as a whole."""
    is_known = any(flow.suppresses_silence and leg.side_of(flow) == side for flow in leg.flows.values())
    return is_known or side ^ leg.is_reversed in leg.sparse_sides


def may_pause(direction: Direction, time: float) -> bool:
    """Whether a sender that stopped then suppresses silence, or like voicemail sends only to play."""
    if suppresses_silence(direction.hop.leg, direction.side) or follows_a_beep(direction, time):
        return True
    flowed_since = max((start for start, _ in direction.flowing if start < time), default=time)
    if overlap(direction.unheard, time - _BEEP_SECONDS, time):
        return time - flowed_since < _GREETING_SECONDS
    was_playing = overlap(direction.spans(Flow.signs_of_life), time - _BEEP_SECONDS, time) > 0
    listened_seconds = overlap(direction.back.talk, max(flowed_since, time - _GREETING_SECONDS), time)
    return was_playing and listened_seconds < _TALKED_OVER_SECONDS


def follows_a_beep(direction: Direction, time: float) -> bool:
    """Whether a greeting and a tone came just before, so that the sender is recording."""
    tones = intersection(direction.sound(Sound.TONE), [(time - _BEEP_SECONDS, time + _BEEP_SECONDS / 2)])
    greeting = intersection(direction.talk, [(time - _GREETING_SECONDS, time + _BEEP_SECONDS / 2)])
    return bool(greeting) and any(
        end - start >= _SHORTEST_BEEP_SECONDS and end >= greeting[-1][1] for start, end in tones
    )


def tries_in_vain(direction: Direction, stretch: Span) -> bool:
    """Whether its talk in that time is mostly short calls, each followed by a wait."""
    spurts, dialog = intersection(direction.talk, [stretch]), direction.hop.leg.dialog
    if len(spurts) < policy.TRIES / 2:
        return False
    if overlap(
        direction.spans(lambda flow: union(flow.fluent, flow.not_speech)), *stretch
    ) > _FLUENT_SHARE * (stretch[1] - stretch[0]):
        return False  # It is music, or noise hides all but its loudest words.
    # The loudest syllables of a faint talker, or of a tune, are short too, but no wait lies between them.
    sounds = union(spurts, intersection(direction.sound(Sound.OTHER), [stretch]), bridge=SPURT_GAP_SECONDS)
    spurts = [span for span in sounds if overlap(spurts, *span) or span[1] - span[0] >= _WORD_SECONDS]
    keyed = direction.spans(lambda flow: flow.keyed)  # Whoever presses a key is working a menu.
    spurts = [
        (start, end)
        for start, end in spurts
        if not any(first < end + SPURT_GAP_SECONDS and last > start for first, last in keyed)
    ]
    if not spurts:
        return False
    run = longest = tries = 0
    for (start, end), following in zip_longest(spurts, spurts[1:]):
        wait_seconds = following[0] - end if following else _SHORTEST_WAIT_SECONDS
        is_try = end - start <= _TRY_SECONDS and wait_seconds >= _SHORTEST_WAIT_SECONDS
        run, tries = run + 1 if is_try else 0, tries + is_try
        longest, run = max(longest, run), run if wait_seconds <= _LONGEST_WAIT_SECONDS else 0
    has_hung_up = bool(dialog and dialog.ended_at and dialog.ended_at - spurts[-1][1] < _LONGEST_WAIT_SECONDS)
    return max(longest, run + has_hung_up) >= policy.TRIES and tries >= _TRIES_SHARE * len(spurts)


def enters_relay(direction: Direction, stretch: Span) -> bool:
    """Whether the hop before carried speech in that time, and had agreed to."""
    if not direction.upstream:
        return False
    before = direction.upstream[-1]
    speech = intersection(before.talk, before.spans(lambda flow: flow.scored))
    agreed = intersection(before.hop.leg.two_way(stretch[1]), [stretch])
    return length(intersection(speech, agreed)) >= _RELAYED_SPEECH_SECONDS


def is_passed_on(direction: Direction, stretch: Span) -> bool:
    """Whether a hop before was as silent. That one then gets the finding, if any."""
    return any(
        2 * overlap(before.hop.flowing, *stretch) > stretch[1] - stretch[0]
        and overlap(intersection(before.unheard, before.flowing), *stretch) <= RUN_ON_SECONDS
        and overlap(before.talk, *stretch) < _RELAYED_SPEECH_SECONDS
        for before in direction.upstream
    )

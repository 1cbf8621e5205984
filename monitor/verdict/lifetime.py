"""When a call is over."""

from monitor.verdict import policy
from monitor.verdict.call import Leg, OpenCall

_RETRY_SECONDS = 4.0  # After a challenge, a redirection or a failure, the caller may try again.
_TRANSFER_SECONDS = 10.0
# With no packets and no BYE for this long, where the tap should see packets, the BYE was missed.
_STOPPED_SECONDS, _MISSING_SECONDS = 120.0, 300.0
_RUN_ON_SECONDS = 2.5


def is_over(call: OpenCall, now: float) -> bool:
    if any(leg.running for leg in call.legs):
        return False
    last_packet_at = max((flow.ended_at for _, flow in call.flows()), default=None)
    return all(_has_ended(leg, last_packet_at, now) for leg in call.legs)


def _has_ended(leg: Leg, last_packet_at: float | None, now: float) -> bool:
    if not (dialog := leg.dialog) or dialog.is_forgotten:
        return True
    progress = dialog.progress
    if dialog.ended_at is not None:
        if progress.referred_at is not None and leg is leg.call.legs[-1]:
            return now - progress.referred_at > _TRANSFER_SECONDS
        if dialog.answered_at is None:
            return now - dialog.ended_at > _RETRY_SECONDS
        # Streams that began just before the end may still be on probation.
        return now - dialog.negotiated_at > _RETRY_SECONDS or not dialog.saw_request
    if dialog.answered_at is None:
        is_unanswered = not dialog.saw_response and last_packet_at is None
        return is_unanswered and now - dialog.active_at >= policy.TIMEOUT_SECONDS
    if dialog.on_hold or not progress.agreements:
        return last_packet_at is not None and not dialog.on_hold and now - last_packet_at > _STOPPED_SECONDS
    agreement = progress.agreements[-1]
    if last_packet_at is not None and last_packet_at > agreement.since + _RUN_ON_SECONDS:
        return now - last_packet_at > _STOPPED_SECONDS
    return agreement.direct_path is not None and now - agreement.since > _MISSING_SECONDS

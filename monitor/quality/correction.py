"""The network's part in a score with a reference.

The measures say how far the audio is from its reference. The network hears how much that matters, and scales
the impairment. So audio that matches its reference keeps the top score, however that reference sounds.
"""

import math

import numpy as np

from monitor.jit import vector_kernel
from monitor.quality.cognition import CAUSES, CURVES, INPUTS, Weights, curves_of
from monitor.quality.frames import CENTRES_HZ, NARROW_BANDS, Floats
from monitor.quality.no_reference.network import run_head, shipped_network

_DAMAGE = len(INPUTS)
CONTEXT = _DAMAGE + 3
COMPARED_OUTPUTS = 1 + len(CAUSES)
"""What sets the factor, and then a logit for each cause."""
LARGEST_LOG_FACTOR = 1.3
_VETO = math.log(10)  # The measures' cause stands unless the network finds another ten times as likely.
_BANDS = len(CENTRES_HZ)


@vector_kernel
def context_of(measures: Floats, scales: Floats, bands: int, mos: float) -> Floats:
    """What the head reads beside the activations: each input's size, the scale and the measures' MOS."""
    curves, context = curves_of(measures, scales), np.empty(CONTEXT, np.float32)
    for i in range(_DAMAGE):
        context[i] = np.log1p(2 * curves[CURVES * i + 1])
    context[_DAMAGE], context[_DAMAGE + 1], context[_DAMAGE + 2] = bands / _BANDS, bands == NARROW_BANDS, mos
    return context


def corrected(
    mos: float, cause: int, measures: Floats, bands: int, pooled: Floats, weights: Weights
) -> tuple[float, int]:
    """`mos` and `cause`, an index of `CAUSES`, are what `weights` make of the measures alone."""
    context, top = context_of(measures, weights.scales, bands, mos), float(weights.tops[0])
    output, *logits = run_head(shipped_network().compared, pooled, context).tolist()
    factor, highest = math.exp(LARGEST_LOG_FACTOR * math.tanh(output)), max(logits)
    cause = cause if logits[cause] > highest - _VETO else logits.index(highest)
    return 1 + (top - 1) * math.pow(min((mos - 1) / (top - 1), 1), factor), cause

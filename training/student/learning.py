"""Trains the network on made calls, and calibrates it on rated files."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from monitor.quality.cognition import INPUTS
from monitor.quality.correction import LARGEST_LOG_FACTOR
from monitor.quality.no_reference.estimate import FIRST_CAUSE, FIRST_SOUND, SPEECH_RATIO
from monitor.quality.pooling import GOOD_MOS
from training.student.examples import Example
from training.student.labels import Label
from training.student.network import Student
from training.student.teacher import TOP

Batch = tuple[Example, Label]

_BATCH, _CALIBRATION_STEPS = 128, 500
# Real calls are clean far more often than made ones, and a false alarm is the worst error.
# These are the MOS under which a clean call's score is an alarm, and that error's weight.
_ALARM, _STRICT_ALARM = (3.85, 5), (4.1, 20)
_RATING_WEIGHTS = torch.tensor([3, 0.4, 0.4, 0.4, 0.4, 0.4, 0.4, 0.4])


class Lessons:
    """Examples and their labels as tensors, in groups of one length."""

    def __init__(self, labelled: Iterable[Batch]) -> None:
        groups = defaultdict(list)
        for example, label in labelled:
            groups[len(example.rows)].append((example, label))
        self.groups = [tuple(map(_stacked, zip(*group, strict=True))) for group in groups.values()]

    def batches(self, size: int) -> Iterator[Batch]:
        """Without end, each example once in each round."""
        while True:
            plan = [
                (group, chosen)
                for group in self.groups
                for chosen in torch.randperm(len(group[0].rows)).split(size)
            ]
            for index in torch.randperm(len(plan)):
                group, chosen = plan[index]
                yield tuple(type(part)(*(column[chosen] for column in part)) for part in group)


def _stacked(items: tuple) -> Example | Label:
    return type(items[0])(*(torch.from_numpy(np.array(column)) for column in zip(*items, strict=True)))


def loss(
    student: Student, batch: Batch, *, is_made: bool = True, alarm: tuple[float, float] = _ALARM
) -> Tensor:
    """Summed over the batch and divided by a usual batch's size, so that a small one counts for less."""
    example, label = batch
    guesses = student(example.rows, example.shares, example.outline, label.context)
    logits = guesses.alone
    ratings, mos = 1 + 4 * logits[:, :FIRST_CAUSE].sigmoid(), label.ratings[:, 0]
    alone = functional.huber_loss(ratings, label.ratings, "none", 0.6) @ _RATING_WEIGHTS
    causes = functional.cross_entropy(logits[:, FIRST_CAUSE:FIRST_SOUND], label.cause, reduction="none")
    alone += torch.where(mos < GOOD_MOS + 0.1, 0.25, 0.08) * causes
    is_clean = label.is_healthy | (mos > GOOD_MOS + 0.2)
    alone += alarm[1] * is_clean * (mos.clamp(max=alarm[0]) - ratings[:, 0]).relu() ** 2
    if is_made:
        damage, changes = label.context[:, : len(INPUTS)], example.changes[:, :-1].float()
        alone += 0.1 * functional.huber_loss(guesses.damage, damage, "none", 0.5).sum(1)
        alone += functional.huber_loss(guesses.changes[:, 1:], changes, "none", 0.5).mean(1).sum(1)
    factors = (LARGEST_LOG_FACTOR * guesses.compared[:, 0].tanh()).exp()
    corrected = 1 + (TOP - 1) * ((label.context[:, -1] - 1) / (TOP - 1)).clamp(1e-4, 1) ** factors
    compared = (
        3 * functional.huber_loss(corrected, label.mos, "none", 0.6) + 0.02 * guesses.compared[:, 0] ** 2
    )
    causes = functional.cross_entropy(guesses.compared[:, 1:], label.cause, reduction="none")
    compared += 0.1 * (label.mos < GOOD_MOS + 0.1) * causes
    sounds = functional.cross_entropy(logits[:, FIRST_SOUND:SPEECH_RATIO], example.sound, reduction="none")
    is_spoken, is_heard = example.speech_ratio > 0, (label.alone_weight > 0) | (label.compared_weight == 0)
    heard = torch.where(is_spoken, 1, 1.5) * sounds
    heard += 3 * is_spoken * (logits[:, SPEECH_RATIO].sigmoid() - example.speech_ratio) ** 2
    return (label.alone_weight * alone + label.compared_weight * compared + is_heard * heard).sum() / _BATCH


def learn(made: Lessons, steps: int) -> Student:
    torch.manual_seed(0)
    example, label = max(made.groups, key=lambda group: len(group[0].rows))
    sample = torch.randperm(len(example.rows))[:2000]
    student = Student(example.rows[sample], example.outline, label.context[label.compared_weight > 0])
    batches = made.batches(_BATCH)
    _descend(student, lambda: loss(student, next(batches)), steps, 0.012)
    return student


def calibrate(student: Student, made: Lessons, rated: Lessons, healthy: Lessons) -> Student:
    """A copy that has gone on to learn from rated files and new voices, without forgetting the made calls."""
    torch.manual_seed(0)
    student, calls, files, voices = (
        copy.deepcopy(student),
        made.batches(_BATCH),
        rated.batches(48),
        healthy.batches(48),
    )

    def next_loss() -> Tensor:
        return (
            loss(student, next(calls), alarm=_STRICT_ALARM)
            + loss(student, next(files), is_made=False)
            + loss(student, next(voices), is_made=False, alarm=_STRICT_ALARM)
        )

    _descend(student, next_loss, _CALIBRATION_STEPS, 0.002)
    return student


def _descend(student: Student, next_loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    """Muon (Jordan et al., 2024) for the hidden matrices, as it needs fewer steps, and Adam for the rest."""
    matrices = student.hidden_matrices()
    rest = [
        parameter for parameter in student.parameters() if all(parameter is not matrix for matrix in matrices)
    ]
    adam, momenta = torch.optim.Adam(rest), [torch.zeros_like(matrix) for matrix in matrices]
    student.train()
    for step in range(steps):
        pace = rate * min((step + 1) / 20, 1, 1.5 * (1 - step / steps))
        student.zero_grad()
        next_loss().backward()
        adam.param_groups[0]["lr"] = pace / 4
        adam.step()
        with torch.no_grad():
            for matrix, momentum in zip(matrices, momenta, strict=True):
                momentum.lerp_(matrix.grad, 0.1)
                matrix.mul_(1 - 0.15 * pace).sub_(_orthogonal(matrix.grad.lerp(momentum, 0.9)), alpha=pace)
    student.eval()


def _orthogonal(matrix: Tensor) -> Tensor:
    """Nearly the closest matrix with orthonormal rows, by Newton-Schulz steps."""
    matrix = (matrix / (matrix.norm() + 1e-9)).bfloat16()
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix

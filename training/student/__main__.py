"""Rebuild the shipped network, and print the figures of docs/models.md and docs/no-reference.md.

python -m training.student CACHE [--steps N] [--output FILE] [--no-report]
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from monitor.quality.model import Model
from monitor.quality.no_reference.network import SHIPPED, save_network
from training.student import report
from training.student.cache import Cache
from training.student.course import Course
from training.student.learning import learn
from training.student.network import Student

SEALED = "p835_fb", "p835_wb"
"""Nothing is fitted to these sets. Look at them only when every choice has been made."""


def left_out(course: Course, student: Student) -> None:
    """Each rated set, after a calibration whose measures, teacher and rated files owe nothing to it."""
    for name, rated in course.rated_sets.items():
        weights = course.weights(name)
        taught = course.teacher(name).qualities(rated.pairs, rated.measured(weights))
        print(f"{name}, the teacher: r {np.corrcoef(taught, rated.ratings[:, 0])[0, 1]:.3f}")
        with report.in_place_of_the_shipped(course.calibrated(student, name)):
            report.agreement(name, Model(name, weights, uses_network=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="a folder for the made calls and the teacher's labels")
    parser.add_argument("--steps", type=int, default=11_000, help="batches to learn from")
    parser.add_argument("--output", type=Path, default=SHIPPED)
    parser.add_argument("--no-report", action="store_true", help="skip the left-out sets and the checks")
    parser.add_argument("--unseal", action="store_true", help=f"also report on {' and '.join(SEALED)}")
    options = parser.parse_args()
    torch.set_num_threads(1)  # The same sums with any number of cores.
    torch.set_flush_denormal(True)
    course = Course(Cache(options.cache))
    student = learn(course.made_lessons(), options.steps)
    network = course.calibrated(student)
    save_network(network, options.output)
    if not options.no_report:
        left_out(course, student)
        with report.in_place_of_the_shipped(network):
            for check in report.clean_calls, report.hidden_loss, report.sounds, report.single_faults:
                check()
            for name in SEALED if options.unseal else ():
                report.agreement(name)


if __name__ == "__main__":
    main()

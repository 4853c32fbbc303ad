"""A logistic curve through one score, which needs no training library."""

import numpy as np

from streamconf.evaluation.curves import Bools, Floats


def expit(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def log_losses(log_odds: Floats, right: Bools) -> Floats:
    """Each row's surprise at its label, in nats."""
    return np.logaddexp(0, np.where(right, -log_odds, log_odds))


def fit_logistic(scores: Floats, right: Bools) -> tuple[float, float]:
    """The slope and bias that make `slope * score + bias` the log odds of being right."""
    low, centre, high = np.percentile(scores, [10, 50, 90]).tolist()
    spread = high - low or float(scores.std()) or 1.0
    design = np.stack([np.clip((scores - centre) / spread, -50, 50), np.ones(len(scores))])
    weights = np.zeros(2)
    ridge = 0.01 * np.eye(2)  # keeps the curve finite where the score separates the labels
    for _ in range(50):
        fitted = expit(weights @ design)
        curvature = (design * (fitted * (1 - fitted))) @ design.T + ridge
        step = np.linalg.solve(curvature, design @ (right - fitted) - ridge @ weights)
        weights += step / max(1.0, float(np.abs(step).max()) / 3)
        if np.abs(step).max() < 1e-8:
            break
    return float(weights[0] / spread), float(weights[1] - weights[0] * centre / spread)

"""Fits the concept probe, and calibrates and scores it by cross-validation on whole images."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

from steerscope.bootstrap import Estimate, estimate_mean
from steerscope.steering.attributes.fitting import fit_domain
from steerscope.steering.attributes.kstar import Pooled
from steerscope.steering.labeling.color_probe import ColorProbe
from steerscope.steering.labeling.concept_probe import ConceptProbe
from steerscope.steering.labeling.presence import Margins

FOLD_COUNT = 5
RIDGE_ALPHAS = np.logspace(0, 4, 9)
MIN_POSITIVES = 5  # of all the images, for a word to be probed
MIN_SCORED_POSITIVES = 10  # of the whole images, for a word's AUROC to be reported
MIN_IMAGES = 100  # whole ones; fewer cannot calibrate a probability


def fit_concept_probe(
    pooled: Pooled, margins: Margins, extra_pooled: Pooled, extra_margins: Margins
) -> tuple[ConceptProbe | None, dict[str, Any] | None]:
    """The probe for images like the whole ones of `pooled`, and its report. None if they are too few."""
    if not (fit := _fit_probe(pooled, margins, extra_pooled, extra_margins)):
        return None, None
    probe, log_odds = fit
    presence = margins[:, probe.words] > 0
    is_scored = (presence.sum(0) >= MIN_SCORED_POSITIVES) & ~presence.all(0)
    aurocs = list(map(roc_auc_score, presence.T[is_scored], log_odds.T[is_scored]))
    median = float(np.median(aurocs)) if aurocs else None
    return probe, {"words": len(probe.words), "scored_words": len(aurocs), "median_auroc": median}


def fit_color_probe(
    pooled: Pooled, margins: Margins, extra_pooled: Pooled, extra_margins: Margins
) -> tuple[ColorProbe | None, Estimate | None]:
    """The same for every color, with the accuracy on the images that have one."""
    fit = _fit_probe(pooled, margins, extra_pooled, extra_margins)
    if not (fit and len(fit[0].words) == margins.shape[1]):
        return None, None
    (probe, log_odds), rows = fit, np.flatnonzero((margins > 0).any(1))
    domain = fit_domain(pooled[::2], pooled[1::2])
    return ColorProbe(probe, domain), estimate_mean(log_odds[rows].argmax(1) == margins[rows].argmax(1), rows)


def _fit_probe(
    pooled: Pooled, margins: Margins, extra_pooled: Pooled, extra_margins: Margins
) -> tuple[ConceptProbe, np.ndarray] | None:
    """The probe, and its cross-validated log-odds on `pooled`.

    The extra images may be tiles of mosaics. They only join the regression, under their own means. Its
    target is the margin, which says more about a rare word than its few positive images do.
    """
    words = np.flatnonzero((margins > 0).sum(0) + (extra_margins > 0).sum(0) >= MIN_POSITIVES)
    if len(pooled) < MIN_IMAGES or not (margins[:, words] > 0).any():
        return None
    unit = margins.std()
    targets, extra_targets = margins[:, words] / unit, extra_margins[:, words] / unit
    extra_inputs = StandardScaler().fit_transform(extra_pooled.astype(float))
    extra_targets -= extra_targets.mean(0)
    alpha = RidgeCV(RIDGE_ALPHAS).fit(extra_inputs, extra_targets).alpha_

    def fit_ridge(rows: np.ndarray) -> tuple[StandardScaler, np.ndarray, np.ndarray]:
        scaler, bias = StandardScaler().fit(pooled[rows].astype(float)), targets[rows].mean(0)
        inputs = np.r_[scaler.transform(pooled[rows]), extra_inputs]
        ridge = Ridge(alpha, fit_intercept=False).fit(inputs, np.r_[targets[rows] - bias, extra_targets])
        return scaler, np.atleast_2d(ridge.coef_).T, bias

    predictions = np.empty_like(targets)
    for train, test in KFold(FOLD_COUNT, shuffle=True, random_state=0).split(pooled):
        scaler, weights, bias = fit_ridge(train)
        predictions[test] = scaler.transform(pooled[test]) @ weights + bias
    presence = targets > 0
    slope, intercepts = _fit_calibration(predictions, presence)
    scaler, weights, bias = fit_ridge(np.arange(len(pooled)))
    arrays = scaler.mean_, scaler.scale_, slope * weights, slope * bias + intercepts
    dtypes = np.float32, np.float32, np.float16, np.float32
    probe = ConceptProbe(words.astype(np.int32), *map(np.ascontiguousarray, arrays, dtypes))
    return probe, slope * predictions + intercepts


def _fit_calibration(predictions: np.ndarray, presence: np.ndarray) -> tuple[float, np.ndarray]:
    """Platt scaling with one slope. The penalty shrinks a rare word's intercept to the shared one."""
    image_count, word_count = predictions.shape
    inputs = sparse.hstack(
        [predictions.reshape(-1, 1), sparse.vstack([sparse.eye(word_count)] * image_count)]
    )
    model = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(inputs.tocsr(), presence.ravel())
    return model.coef_[0, 0], model.coef_[0, 1:] + model.intercept_

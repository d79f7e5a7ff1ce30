"""Fits an attribute to activations. Held-out objects only score the probe and bound its domain."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from steerscope.bootstrap import Estimate, estimate_mean
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.attributes.dataset import ObjectIds, RowMask
from steerscope.steering.attributes.kstar import Pooled, fit_spectrum
from steerscope.steering.attributes.labels import Labels
from steerscope.steering.attributes.probe import Domain, Probe

RIDGE_ALPHAS = np.logspace(-1, 4, 6)
MAX_FOLDS = 6
MAX_DOMAIN_AXES = 32
DOMAIN_COVERAGE = 0.99


@dataclass(frozen=True, eq=False)
class PooledActivations:
    edit_layer: Pooled
    last_layer: Pooled
    objects: ObjectIds


def fit_attribute(
    name: str, activations: PooledActivations, labels: Labels, series_mask: RowMask, held_out: Collection[str]
) -> Attribute:
    """Fit the attribute `name` to `labels`, on the `activations` of all objects but those in `held_out`.

    The subspace is fitted on `series_mask`, the images in which only this attribute varies. The probe is
    fitted on every image, so that it is robust to the other attributes.
    """
    last_layer, objects = activations.last_layer, activations.objects
    test = np.isin(objects, list(held_out))
    train, subspace_mask = ~test, series_mask & ~test
    probe = fit_probe(last_layer[train], labels.select_rows(train), objects[train])
    domain = fit_domain(last_layer[train], last_layer[test])
    report = {
        "subspace_images": int(subspace_mask.sum()),
        "probe_images": int(train.sum()),
        "held_out_objects": sorted(held_out),
        "probe_accuracy": estimate_accuracy(probe, last_layer[test], labels.select_rows(test), objects[test]),
    }
    pooled, subspace_labels = activations.edit_layer[subspace_mask], labels.select_rows(subspace_mask)
    spectrum = fit_spectrum(pooled, subspace_labels.columns, objects=objects[subspace_mask])
    prototypes = compute_class_means(pooled, subspace_labels)
    return Attribute(name, labels.classes, spectrum, prototypes, probe, domain, report)


def compute_class_means(values: np.ndarray, labels: Labels) -> np.ndarray:
    return np.stack([values[mask].mean(0) for mask in labels.members.T])


def estimate_accuracy(probe: Probe, pooled: Pooled, labels: Labels, objects: ObjectIds) -> Estimate:
    """Of the images that belong to a class, the fraction on which that class scores highest."""
    has_class = labels.members.any(1)
    is_correct = labels.members[has_class, probe.compute_scores(pooled[has_class]).argmax(1)]
    return estimate_mean(is_correct, objects[has_class])


def fit_probe(pooled: Pooled, labels: Labels, objects: ObjectIds) -> Probe:
    """Ridge regression from `pooled` to `labels`. The penalty is cross-validated over `objects`."""
    search = GridSearchCV(
        make_pipeline(StandardScaler(), Ridge()),
        {"ridge__alpha": RIDGE_ALPHAS},
        scoring="neg_mean_squared_error",
        cv=GroupKFold(min(MAX_FOLDS, len(set(objects)))),
    )
    scaler, ridge = search.fit(pooled.astype(float), labels.columns, groups=objects).best_estimator_
    weights = (np.atleast_2d(ridge.coef_) / scaler.scale_).T
    bias = ridge.intercept_ - scaler.mean_ @ weights
    return Probe(weights @ labels.readout, bias @ labels.readout + labels.offset)


def fit_domain(train: Pooled, test: Pooled) -> Domain:
    """Spanned by `train`, and scaled so that `DOMAIN_COVERAGE` of `test` lies within a distance of 1."""
    scaler = StandardScaler().fit(train)
    axes = np.linalg.svd(scaler.transform(train), full_matrices=False).Vh
    domain = Domain(scaler.mean_, scaler.scale_, axes[: min(MAX_DOMAIN_AXES, len(axes) // 2)])
    return replace(domain, scale=domain.scale * np.quantile(domain.compute_distance(test), DOMAIN_COVERAGE))

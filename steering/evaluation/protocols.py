"""A sweep's training images, edited images and readouts, under each protocol."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from steerscope.steering.attributes.dataset import AttributeDataset, ObjectIds, RowMask
from steerscope.steering.attributes.fitting import RIDGE_ALPHAS, fit_probe
from steerscope.steering.attributes.kstar import Pooled
from steerscope.steering.attributes.prompts import MIN_AUC
from steerscope.steering.evaluation.metrics import ObjectClassifier
from steerscope.steering.interventions import Vector


@dataclass(frozen=True, eq=False)
class EvaluationDesign:
    train_mask: RowMask  # the images that the subspace is fitted on
    source: AttributeDataset
    target: AttributeDataset
    axis: Vector
    classify_objects: ObjectClassifier | None
    min_auc: float = MIN_AUC  # of the axis, for its gap to be reported


def create_held_out_design(
    dataset: AttributeDataset,
    test_dataset: AttributeDataset,
    last_layer: Pooled,
    classes: tuple[str, str],
    count: int,
) -> EvaluationDesign:
    """Edit `count` images of `test_dataset`, whose objects train neither the subspace nor the probe."""
    train = ~dataset.held_out
    source, target = (test_dataset.sample_class(name, count) for name in classes)
    probe = fit_probe(last_layer[train], dataset.labels.select_rows(train), dataset.objects[train])
    axis = probe.get_contrast_axis(*map(dataset.labels.classes.index, classes))
    if not dataset.has_object_names:
        return EvaluationDesign(train, source, target, axis, None)
    # The classifier must be trained on the held-out objects, but not on the images that it scores.
    rows = np.array([image not in source.images for image in dataset.images])
    classifier = make_pipeline(StandardScaler(), RidgeClassifierCV(RIDGE_ALPHAS))
    classifier.fit(last_layer[rows].astype(float), dataset.objects[rows])
    return EvaluationDesign(train, source, target, axis, classifier.predict)


def create_study_design(
    dataset: AttributeDataset,
    test_dataset: AttributeDataset,
    last_layer: Pooled,
    classes: tuple[str, str],
    count: int,
) -> EvaluationDesign:
    """Hold nothing out. The readouts are the axis between the class means and the nearest object centroid."""
    start, end = (last_layer[dataset.get_class_mask(name)].mean(0) for name in classes)
    names = np.unique(dataset.objects)
    centroids = np.stack([last_layer[dataset.objects == name].mean(0) for name in names])

    def find_nearest_object(pooled: Pooled) -> ObjectIds:
        return names[cdist(pooled, centroids).argmin(1)]

    source, target = (dataset.sample_class(name, count) for name in classes)
    classifier = find_nearest_object if dataset.has_object_names else None
    # The means differ along their own axis by construction, so there is always a gap to report.
    return EvaluationDesign(
        np.ones(len(last_layer), bool), source, target, end - start, classifier, min_auc=0
    )


PROTOCOLS = {"held-out": create_held_out_design, "study": create_study_design}
EDITED_IMAGE_COUNTS = {"held-out": 48, "study": 40}

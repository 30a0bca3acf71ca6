"""Suppression, proposals and region pooling with random settings, against the installed Paddle."""

import numpy as np
import pytest

from tests.cases.boxes import random_boxes
from tests.harness import check, given

pytestmark = pytest.mark.usefixtures("paddle")


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def nms_settings(random):
    return {
        "score_threshold": pick(random, -1.0, 0.0, 0.25, 0.5, 0.97),
        "nms_top_k": pick(random, -1, -1, 0, 1, 4, 15, 400),
        "keep_top_k": pick(random, -1, -1, 0, 1, 5, 100),
        "nms_threshold": pick(random, 0.0, 0.1, 0.3, 0.45, 0.7, 1.0),
        "normalized": pick(random, True, False),
        "nms_eta": pick(random, 1.0, 1.0, 0.9, 0.6),
        "background_label": pick(random, -1, 0, 1, 9),
    }


def some_boxes(random, *shape):
    found = random_boxes(random.integers(1000), *shape, extent=pick(random, 1, 7, 300), odd=random.random() < 0.3)
    return np.round(found) if random.random() < 0.2 else found


def some_scores(random, *shape, ties=True):
    scores = random.random(shape, "float32")
    return np.round(scores * 4) / 4 if ties and random.random() < 0.4 else scores


@pytest.mark.parametrize("by_class", [False, True])
def test_multiclass_nms(rounds, by_class):
    from tests.cases.modern.detection import multiclass_nms

    for seed in range(rounds // 2):
        random = np.random.default_rng([seed, by_class])
        classes, settings = pick(random, 1, 2, 5), [nms_settings(random) for _ in range(4)]
        counts = [random.integers(1, 30, batch, "int32") for batch in (pick(random, 1, 2), pick(random, 1, 4))]
        box_shapes = [(n.sum(), classes) if by_class else (len(n), n[0]) for n in counts]
        score_shapes = [(n.sum(), classes) if by_class else (len(n), classes, n[0]) for n in counts]

        def detect(b, s, n, settings=settings):
            return [result for each in settings for result in multiclass_nms(b, s, n if by_class else None, **each)]

        boxes = given(*(some_boxes(random, *shape) for shape in box_shapes))
        check(detect, b=boxes, s=given(*(some_scores(random, *shape) for shape in score_shapes)), n=given(*counts))


def test_multiclass_nms_on_a_shortlist(rounds):
    """Many classes, and many more boxes than are kept. Where boxes crowd, the first pass does not fill the quota."""
    from tests.cases.modern.detection import multiclass_nms

    for seed in range(rounds // 2):
        random = np.random.default_rng(seed)
        settings = [nms_settings(random) | {"keep_top_k": pick(random, 1, 3, 12)} for _ in range(4)]
        classes, shapes = pick(random, 9, 10), [(pick(random, 1, 3), pick(random, 1, 40, 150)) for _ in range(2)]
        scores = [
            some_scores(random, batch, 1, count) * some_scores(random, batch, classes, count) for batch, count in shapes
        ]
        scores[1][-1] *= pick(random, 0, 0.3, 1)  # an image with no candidates, or few

        def detect(b, s, settings=settings):
            return [result for each in settings for result in multiclass_nms(b, s, **each)]

        check(detect, b=given(*(some_boxes(random, *shape) for shape in shapes)), s=given(*scores))


def test_multiclass_nms_looks_past_a_crowd_of_better_boxes():
    """The best 60 boxes of one class are nearly one, so most detections lie beyond the shortlist."""
    from tests.cases.modern.detection import multiclass_nms

    random = np.random.default_rng(0)
    boxes = [random_boxes(batch, batch, count, extent=300) for batch, count in ((1, 100), (3, 130))]
    scores = [random.random((len(each), 9, each.shape[1]), "float32") / 2 for each in boxes]
    for own_boxes, own_scores in zip(boxes, scores, strict=True):
        own_boxes[-1, :60] = random.uniform([400, 400, 450, 450], [400.5, 400.5, 450.5, 450.5], (60, 4))
        own_scores[-1, 2, :60] += 0.5
    check(lambda b, s: multiclass_nms(b, s, keep_top_k=3), b=given(*boxes), s=given(*scores))


def test_a_score_that_is_nan_hides_no_other():
    from tests.cases.modern.detection import multiclass_nms

    random = np.random.default_rng(0)
    boxes = [random_boxes(batch, batch, count, extent=300) for batch, count in ((1, 90), (4, 70))]
    scores = [random.random((len(each), 40, each.shape[1]), "float32") for each in boxes]
    for each in scores:
        each[random.random(each.shape) < 0.2] = np.nan

    def detect(b, s):
        settings = [{"keep_top_k": 5}, {"keep_top_k": -1}, {"nms_top_k": 1}, {"nms_eta": 0.9, "nms_threshold": 0.7}]
        return [result for each in settings for result in multiclass_nms(b, s, score_threshold=0.95, **each)]

    check(detect, b=given(*boxes), s=given(*scores))


def test_matrix_nms(paddle, rounds):
    for seed in range(rounds // 2):
        random = np.random.default_rng(seed)
        each, shapes = nms_settings(random), [(pick(random, 1, 3), pick(random, 1, 9, 150)) for _ in range(2)]
        arguments = (each["score_threshold"], pick(random, 0.0, 0.2), each["nms_top_k"] or 70, each["keep_top_k"])
        arguments += (pick(random, True, False), 2.0, each["background_label"], each["normalized"], True)
        check(
            lambda b, s, arguments=arguments: paddle.vision.ops.matrix_nms(b, s, *arguments),
            b=given(*(some_boxes(random, *shape) for shape in shapes)),
            s=given(*(some_scores(random, batch, 3, count, ties=False) for batch, count in shapes)),
        )


@pytest.mark.parametrize("is_gaussian", [False, True])
def test_matrix_nms_looks_past_a_crowd_of_better_boxes(paddle, is_gaussian):
    """The best 60 boxes of each image are nearly one, so most detections lie beyond the first pass."""
    random = np.random.default_rng(0)
    boxes = [random_boxes(batch, batch, count, extent=300) for batch, count in ((1, 100), (3, 130))]
    scores = [np.sort(random.random((len(each), 1, each.shape[1]), "float32"))[..., ::-1].copy() for each in boxes]
    for each in boxes:
        each[:, :60] = random.uniform([400, 400, 450, 450], [400.5, 400.5, 450.5, 450.5], (len(each), 60, 4))
    scores[1][2] /= 4  # an image that has no part in the first pass

    def detect(b, s):
        return [
            result
            for post_threshold in (0.0, 0.2)
            for result in paddle.vision.ops.matrix_nms(
                b, s, 0.01, post_threshold, -1, 3, is_gaussian, 2.0, -1, True, True
            )
        ]

    check(detect, b=given(*boxes), s=given(*scores))


def test_generate_proposals(paddle, rounds):
    for seed in range(rounds // 3):
        random = np.random.default_rng(seed)
        batch, limits = pick(random, 1, 3), (pick(random, -1, 1, 20, 500), pick(random, -1, 1, 8, 500))
        arguments = (
            *limits,
            pick(random, 0.3, 0.7),
            pick(random, 0.0, 4.0),
            pick(random, 1.0, 0.8),
            seed % 2 == 0,
            True,
        )
        check(
            lambda s, d, size, a, arguments=arguments: paddle.vision.ops.generate_proposals(
                s, d, size, a, a * 0 + 0.5, *arguments
            ),
            s=random.normal(size=(batch, 3, 4, 5)).astype("float32"),
            d=random.normal(size=(batch, 12, 4, 5)).astype("float32"),
            size=random.integers(5, 40, (batch, 2)).astype("float32"),
            a=random_boxes(seed, 4, 5, 3, extent=30),
        )


def test_region_pooling(paddle, rounds):
    for seed in range(rounds // 3):
        random = np.random.default_rng(seed)
        bins, scale = tuple(random.integers(1, 5, 2).tolist()), pick(random, 1.0, 0.25, 0.0625)
        samples, regions = pick(random, -1, 1, 2), random_boxes(seed, 12, extent=30) - 4

        def pool(x, rois, n, settings=(bins, scale), samples=samples):
            aligned = [paddle.vision.ops.roi_align(x, rois, n, *settings, samples, each) for each in (True, False)]
            return *aligned, paddle.vision.ops.roi_pool(x, rois, n, *settings)

        x = random.normal(size=(2, 2, *random.integers(1, 12, 2))).astype("float32")
        check(pool, opsets=(11, 17, 23), x=x, rois=np.round(regions) if seed % 2 else regions, n=np.int32([5, 7]))

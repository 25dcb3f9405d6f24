"""The weights of `answering`'s signals before calibration, as `python -m benchmarks.questions fit` wrote them."""

QUESTION_WEIGHTS: dict[str, dict[str, float]] = {
    "meanings": {
        "regression": 8.0,
        "nearest_vector": 4.0,
        "none": 6.0,
        "ceiling": 0.97,
    },
    "topics": {
        "regression": 9.165,
        "nearest_vector": 2.933,
        "nearest_spelling": 7.824,
        "none": 6.259,
        "best_regression": -5.54,
        "best_vector": 2.016,
        "unseen_words": -1.101,
        "ceiling": 0.985,
    },
    "spelling": {
        "regression": 18.417,
        "nearest_vector": 2.354,
        "nearest_spelling": 2.354,
        "none": 4.87,
        "best_regression": -7.44,
        "best_vector": 4.116,
        "unseen_words": -0.48,
        "ceiling": 0.975,
    },
}

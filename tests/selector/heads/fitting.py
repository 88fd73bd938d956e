from covey_selector.heads.kernel import Problem, fit_all


def fit_heads(features, *labels, **more):
    return fit_all(features, Problem.of_labels(*labels, **more))

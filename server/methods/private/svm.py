"""The linear SVM by the same noisy descent as logistic regression."""

from mammofed.common.predictors.linear import Linear
from mammofed.common.queries.view import View
from mammofed.server.federation import Federation
from mammofed.server.methods.private.logistic import logistic


def linear_svm(fed: Federation, view: View) -> Linear:
    return logistic(fed, view, loss="hinge")

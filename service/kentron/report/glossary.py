"""The terms of the field that a report may use, each in plain words."""

import re

_TAGS = re.compile(r"<bdi>.*?</bdi>|<[^>]*>")  # a user's name for a column is no term
# Each has the pattern that finds it in a page, and its meaning.
_TERMS = {
    "Adjusted mutual information": (
        "mutual information",
        "How much one grouping tells of the other: 1 if everything, and about 0 if no more than "
        "chance. It suits groups of very different sizes.",
    ),
    "Adjusted Rand index": (
        "rand index",
        "How often two rows that are together in one grouping are together in the other: 1 for the "
        "same groups, and about 0 for unrelated ones.",
    ),
    "BIC": ("bic", "A score that weighs fit against the number of clusters. Lower is better."),
    "Calinski-Harabasz": (
        "calinski",
        "The spread between clusters, divided by the spread within them. Higher is better.",
    ),
    "Center": ("center", "The point that stands for a cluster, usually the average of its rows."),
    "Cluster": (
        "cluster",
        "A group of rows that are alike. Clusters are numbered from 0, as in the labelled table.",
    ),
    "Cost": (
        "cost",
        "How far the rows are from their clusters' centers, in all. Lower is tighter, but more "
        "clusters always lower it.",
    ),
    "Davies-Bouldin": (
        "davies",
        "How wide each cluster is, beside its distance to the most similar one. Lower is better.",
    ),
    "Elbow": ("elbow", "The bend in a curve after which one more cluster gains little."),
    "Gap statistic": (
        "gap statistic",
        "How much tighter the clusters are than those of evenly spread random rows.",
    ),
    "k": (r"k\b(?!-)", "The number of clusters."),
    "Log evidence, log-likelihood": (
        "log evidence|log-likelihood",
        "How probable the data is under the model. Higher is better, on the same data.",
    ),
    "log1p": ("log1p", "Taking logarithms, so that a few very large values do not decide all."),
    "Median": ("median", "The middle value: half the rows are below it. Extremes do not move it."),
    "Noise": (
        "noise",
        "Rows that are in no cluster, which have the label -1. In “more clustered than noise” it "
        "means random data that has no groups.",
    ),
    "Pair cost, W_k": (
        "w_k",
        "The squared distances between all pairs of rows that share a cluster, added up.",
    ),
    "Principal component": (
        "principal component|pca",
        "A blend of the columns, chosen to keep as much as it can of the differences between rows.",
    ),
    "Refit": ("refit", "Clustering again on a random part of the rows, to see what stays."),
    "Scale": (
        "scale",
        "Columns in large units would drown the others, so they can be brought to a like spread "
        "first. The averages and centers here are in your own units.",
    ),
    "Silhouette": (
        "silhouette",
        "How much nearer a row is to its own cluster than to the next: 1 is a perfect fit, 0 is on "
        "the border, and below 0 it is nearer to the other.",
    ),
    "Standard deviation": (
        "deviation",
        "The usual distance of a value from the average. A difference of one is large, and one of "
        "several is hardly ever chance.",
    ),
    "Valley of density": (
        "valley|dip in density",
        "A stretch with few rows between two crowded ones. It is the sign of separate groups.",
    ),
    "Variation": ("varia(?:tion|nce)", "All the differences between the rows, taken together."),
}


def terms_in(html: str) -> dict[str, str]:
    text = _TAGS.sub(" ", html).lower()
    return {
        term: meaning
        for term, (pattern, meaning) in _TERMS.items()
        if re.search(rf"\b(?:{pattern})", text)
    }

"""What each cluster's texts are about: the words that set it apart, and its typical texts.

Words are found by counting alone, so no language needs a model or a list of its common words.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.runtime.execution import check_cancelled
from kentron.algorithms.runtime.memory import require_memory
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.rows import PreparedRows
from kentron.results.sampling import sample_by_cluster

if TYPE_CHECKING:
    import polars as pl

_MAX_WORDS, _MAX_TEXTS = 10, 3
_SHOWN_LENGTH = 300  # characters of a typical text
_SAMPLE_TEXTS, _MIN_SAMPLE_TEXTS = 200_000, 200  # in all, and of each cluster
_SAMPLE_CHARACTERS, _MIN_LENGTH = 40_000_000, 1000  # bound the time; texts are cut to fit
_BYTES_PER_CHARACTER = 30  # a word of five has a 16-byte view and its text's number, several times
# A letter, perhaps after digits. Marks and joiners are parts of words in many scripts of Asia.
_WORD = r"\p{N}*\p{L}[\p{L}\p{M}\p{N}\x{200C}\x{200D}]*(?:'[\p{L}\p{M}]+)*"
_MAX_WORD_LENGTH = 50  # a longer run is a code, or a sentence in a script without spaces
_MIN_LIFT = 1.5  # a word's share of the cluster's texts, over its share of the others
_MIN_SCORE = 0.08  # times that of the cluster's best word; those below it are mostly chance
_STEM, _ENDING = 4, 3  # a word of so many letters, and one that only adds so many, count as one


class TopicsPlan(NamedTuple):
    column: int
    sample_share: float  # a cluster's sample, as a share of the table's rows


class PartTopics(NamedTuple):
    typical: pl.DataFrame  # cluster, distance, text
    sample: pl.DataFrame  # cluster, weight, text
    is_whole: bool


class Topic(NamedTuple):
    words: list[str]
    texts: list[str]


def plan_topics(prepared: Prepared, k: int) -> TopicsPlan | None:
    if prepared.options.text is None:
        return None
    table, height = prepared.sample, prepared.source.height
    column = table.columns.index(table.find(prepared.options.text, "text"))
    texts = height if height <= _SAMPLE_TEXTS else max(_SAMPLE_TEXTS // k, _MIN_SAMPLE_TEXTS)
    return TopicsPlan(column, texts / height)


def part_topics(
    plan: TopicsPlan, rows: PreparedRows, labels: Labels, distances: Floats, seed: int
) -> PartTopics:
    import polars as pl

    texts = rows.table.columns[plan.column].texts()
    texts = texts if rows.kept is None else texts.gather(rows.kept)
    counts = (texts.str.len_bytes() > 0).fill_null(False).to_numpy()
    counts = counts if rows.weights is None else counts & (rows.weights > 0)
    frame = pl.DataFrame({"cluster": labels, "distance": distances, "text": texts}).filter(counts)
    limit = math.ceil(plan.sample_share * rows.table.height)
    drawn = sample_by_cluster(labels[counts], None, limit, seed)
    sample = frame.select("cluster", "text")[drawn.rows].with_columns(weight=drawn.weights)
    return PartTopics(_nearest(frame), sample, drawn.is_whole)


def topics(prepared: Prepared, parts: list[PartTopics], k: int) -> list[Topic]:
    import polars as pl

    found = [Topic([], []) for _ in range(k)]
    for cluster, _, text in _nearest(pl.concat(part.typical for part in parts)).iter_rows():
        shown = text if len(text) <= _SHOWN_LENGTH else f"{text[: _SHOWN_LENGTH - 1]}…"
        found[cluster].texts.append(shown)

    sample = pl.concat(part.sample for part in parts)
    lengths = sample["text"].str.len_chars().cast(pl.Int64)
    limits = [] if all(part.is_whole for part in parts) else [f"a sample of {len(sample):,} texts"]
    if lengths.sum() > _SAMPLE_CHARACTERS:
        length = max(_SAMPLE_CHARACTERS // len(sample), _MIN_LENGTH)
        if (lengths > length).any():
            limits.append(f"the first {length:,} characters of each text")
        sample = sample.with_columns(pl.col("text").str.head(length))
        lengths = lengths.clip(upper_bound=length)
    if limits:
        prepared.notices.add("sampled_words", f"`words` come from {', and '.join(limits)}.")
    require_memory(
        _BYTES_PER_CHARACTER * int(lengths.sum()), "Counting words", "Shorten the texts."
    )
    for cluster, word in _ranked_words(sample).iter_rows():
        words = found[cluster].words
        if len(words) < _MAX_WORDS and not any(_are_alike(word, other) for other in words):
            words.append(word)
    return found


def _nearest(frame: pl.DataFrame) -> pl.DataFrame:
    """Each cluster's few distinct texts of least distance, nearest first."""
    distinct = frame.sort("distance", maintain_order=True).unique(
        ["cluster", "text"], keep="first", maintain_order=True
    )
    return distinct.group_by("cluster", maintain_order=True).head(_MAX_TEXTS)


def _ranked_words(sample: pl.DataFrame) -> pl.DataFrame:
    """Each cluster's best words, in order.

    A word that is in a share p of the cluster's texts and q of the others scores p · log(p / q),
    its term in their relative entropy (Tomokiyo and Hurst 2003). That is multiplied by log(1 / q),
    as in tf-idf, which sinks the small words that one cluster merely uses more than the rest.
    """
    import polars as pl

    col = pl.col
    # Whole weights make the sums exact, in whatever order the threads add them.
    sample = sample.with_columns((col("weight") * 16).round().cast(pl.Int64) / 16)
    plain = col("text").str.normalize("NFKC").str.to_lowercase().str.replace_all("’", "'")  # noqa: RUF001
    uses = sample.select("cluster", "weight", word=plain.str.extract_all(_WORD).list.unique())
    check_cancelled()
    uses = uses.explode("word").filter(col("word").str.len_chars() <= _MAX_WORD_LENGTH)
    counts = uses.group_by("cluster", "word").agg(inside=col("weight").sum(), texts=pl.len())
    check_cancelled()
    sizes = sample.group_by("cluster").agg(size=col("weight").sum())
    others, outside = sample["weight"].sum() - col("size"), col("inside").sum().over("word")
    # Half a text is added outside, so that a word that is found nowhere else has a finite score.
    share, rest = col("inside") / col("size"), (outside - col("inside") + 0.5) / (others + 1)
    scored = counts.join(sizes, "cluster").with_columns(
        score=share * (share / rest).log() * -rest.log(), lift=share / rest, others=others
    )
    recurs = (col("texts") > 1) | (col("texts").max().over("cluster") == 1)
    apart = scored.filter(col("lift") > _MIN_LIFT, col("others") > 0).filter(recurs)
    best = apart.filter(col("score") >= _MIN_SCORE * col("score").max().over("cluster"))
    ranked = best.sort("score", "word", descending=[True, False]).select("cluster", "word")
    return ranked.group_by("cluster", maintain_order=True).head(2 * _MAX_WORDS)


def _are_alike(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return len(short) >= _STEM and len(long) - len(short) <= _ENDING and long.startswith(short)

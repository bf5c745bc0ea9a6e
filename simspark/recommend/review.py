"""What written recommendations show: coverage, churn, why items are offered, and some lists to read."""

import logging
from collections.abc import Mapping
from functools import partial

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from simspark.command.result import Review, Staged
from simspark.neighbors.inspection import Inspection
from simspark.neighbors.report import namer
from simspark.neighbors.review import coverage_and_churn, stored_titles
from simspark.recommend.options import RecommendOptions
from simspark.recommend.show import in_words
from simspark.reports.page import render
from simspark.reports.words import HAD_BEFORE
from simspark.search.losses import losses
from simspark.storage.outputs import Manifest

log = logging.getLogger(__name__)

_CROWDING, _LISTS, _LIST_LENGTH = 10, 6, 8


def review(
    options: RecommendOptions, counts: Mapping[str, int], named: DataFrame | None, staged: Staged
) -> Review:
    titles, files = stored_titles(named)
    seen, figures = coverage_and_churn(staged, {**counts, "queries": counts["users"]}, "reasons")
    reasons = (reason for row in seen.sample["reasons"] for reason in row)
    if len(seen.sample) and all(reason.get("why") == HAD_BEFORE for reason in reasons):
        log.warning(
            "Users are offered only their own items, and --neighbors adds nothing. Check that it was built "
            "with the same --id, and that the ids are written alike."
        )
    return Review(files, figures, partial(_report, options, seen, titles))


def _kind(reason: Mapping[str, object]) -> str:
    return in_words({**reason, "id": "another item"})


def _report(
    options: RecommendOptions, seen: Inspection, titles: pa.Table | None, manifest: Manifest
) -> bytes:
    sample, crowding = seen.sample.sort_values(["id", "rank"]), seen.appearances.head(_CROWDING)
    users = sample["id"].drop_duplicates().sample(frac=1, random_state=0).head(_LISTS)
    lists = [sample[sample["id"] == user].head(_LIST_LENGTH) for user in users]
    strongest = [rows["reasons"].str[0] for rows in lists]
    causes = pd.DataFrame({"id": [str(reason["id"]) for each in strongest for reason in each]})
    name = namer(titles, crowding, [*lists, causes.assign(neighbor=causes["id"])])
    lists = [
        rows.drop(columns="reasons").assign(
            why=[in_words({**each, "id": name(str(each["id"]))}) for each in reasons]
        )
        for rows, reasons in zip(lists, strongest, strict=True)
    ]
    return render(
        "recommend/report.html",
        manifest,
        headline=manifest["headline"],
        counts=manifest["counts"],
        share=seen.share,
        options=options,
        missing=list(losses(manifest["counts"], options)),
        kinds=list(sample["reasons"].str[0].map(_kind).value_counts(normalize=True).items()),
        crowding=list(crowding.items()),
        lists=[rows.to_dict("records") for rows in lists],
        name=name,
        owner=lambda user: f"{options.over} {user}",
    )

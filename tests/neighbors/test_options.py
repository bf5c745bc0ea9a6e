import pytest

from simspark import InputError
from simspark.evaluate.options import EvaluateOptions
from simspark.neighbors.options import NeighborsOptions

LONG, COLUMNS = {"id": "item", "over": "user", "value": "stars"}, {"id": "item", "columns": "a,b"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (LONG | {"mesure": "dot"}, "Did you mean 'measure'"),
        (LONG | {"k": 10_001}, "-k is 10001.*10000"),
        (LONG | {"vector": "v"}, "--over and --vector describe different input shapes"),
        ({"id": "item", "measure": "cosine"}, "Use --over or --columns or --vector"),
        (LONG | {"measure": "euclidean"}, "works on columns or vector input"),
        (LONG | {"measure": "pearson", "value": None}, "Add --value"),
        (LONG | {"tversky": "1,1"}, "--tversky applies only to tversky, not auto"),
        (LONG | {"measure": "jaccard", "weighting": "bm25"}, "ignores values"),
        (LONG | {"scale": "log"}, "--scale applies only with --columns or --vector"),
        (LONG | {"repeats": "last"}, "Add --time"),
        (LONG | {"time": "day", "measure": "cosine"}, "--time serves"),
        (LONG | {"memory": "lots"}, "like 2g"),
        (LONG | {"pairs": "p", "k": 3}, "-k does not apply"),
        (
            COLUMNS | {"shrinkage": 5, "min_support": 2},
            "(?s)--min-support applies only.*--shrinkage applies only",
        ),
        (COLUMNS | {"measure": "euclidean", "min_score": 1}, "is a distance"),
        (COLUMNS | {"title": "name"}, "Add --items"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        NeighborsOptions.parse(options)


def test_sizes_and_ages_take_units():
    options = NeighborsOptions.parse(LONG | {"memory": "1.5GB", "half_life": "12h", "time": "day"})
    assert (options.memory, options.half_life) == (1536, 0.5)


def test_evaluate_gives_each_option_to_the_measures_that_take_it():
    grid = {"measure": "cosine,tversky", "weighting": "none,bm25", "k": [5, 9], "tversky": "1,0"}
    settings = EvaluateOptions.parse(LONG | grid).settings()
    assert [(each.measure, each.weighting, each.k) for each in settings] == [
        (measure, weighting, k)
        for measure, weighting in [("cosine", "none"), ("cosine", "bm25"), ("tversky", "none")]
        for k in (5, 9)
    ]
    assert settings[-1].tversky == (1, 0)
    with pytest.raises(InputError, match="--asymmetry applies to none of the measures"):
        EvaluateOptions.parse(LONG | grid | {"asymmetry": 0.1})


def test_the_usual_grid_leaves_out_what_needs_values():
    def measures(**options):
        return {each.measure for each in EvaluateOptions.parse(LONG | options).settings()}

    assert measures() - measures(value=None) == {"pearson"}


def test_a_grid_skips_what_a_measure_cannot_take_unless_nothing_is_left():
    grid = LONG | {"measure": "cosine,pearson", "weighting": "none,binary"}
    assert len(EvaluateOptions.parse(grid).settings()) == 3
    with pytest.raises(InputError, match="pearson compares values"):
        EvaluateOptions.parse(grid | {"weighting": "binary"})

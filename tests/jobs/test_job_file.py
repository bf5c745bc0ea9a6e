import pytest

from simspark.errors import InputError
from simspark.jobs.job_file import read_job_file
from simspark.jobs.parsing import parse_job

STATS = '[[job]]\nkind = "stats"\ninput = "in"\noutput = "out"\nname = "profile"\n'


def read(tmp_path, text):
    (tmp_path / "jobs.toml").write_text(text, encoding="utf-8")
    return read_job_file(tmp_path / "jobs.toml")


def test_settings_become_spark_strings(tmp_path):
    text = (
        '\ufeff[spark]\n"spark.executor.memory" = "4g"\nspark.ui.enabled = true\nspark.executor.cores = 2\n'
    )
    assert read(tmp_path, text + STATS).spark == {
        "spark.executor.memory": "4g",
        "spark.ui.enabled": "true",
        "spark.executor.cores": "2",
    }


def test_all_mistakes_of_all_jobs_are_reported_together(tmp_path):
    text = (
        STATS
        + 'colums = "a"\n'
        + STATS.replace("stats", "outliers")
        + "alpha = 2\n[[job]]\nkind = 'neighbours'"
    )
    with pytest.raises(InputError) as raised:
        read(tmp_path, "[sparc]\n" + text)
    for expected in (
        "Did you mean 'spark'?",
        "job 1 (profile): Unknown option 'colums'. Did you mean 'columns'?",
        "job 2 (profile): --alpha is 2",
        "Did you mean 'neighbors'?",
        "2 jobs have the name 'profile'",
    ):
        assert expected in str(raised.value)


@pytest.mark.parametrize(("text", "message"), [("", "no jobs"), ("[job]\nk = 1", "double"), ("k = ", "TOML")])
def test_a_file_that_is_no_list_of_jobs(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_only(tmp_path):
    file = read(tmp_path, STATS + STATS.replace("profile", "other").replace('"out"', '"out2"'))
    assert [job.output for job in file.only("other").jobs] == ["out2"]
    with pytest.raises(InputError, match="Did you mean 'profile'"):
        file.only("profil")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_churn": 0.5}, "Unknown option 'max_churn'"),
        ({"artifacts": "side"}, "only to a table:NAME"),
        ({"output": "table:t", "max_input_drop": 0.1}, "needs --artifacts"),
        ({"output": "out/{previous}"}, "would overwrite"),
        ({"encoding": "ansi-ish"}, "an encoding such as"),
        ({"names": "a,A"}, "repeats a name"),
    ],
)
def test_options_that_do_not_apply_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        parse_job({"kind": "stats", "input": "in", "output": "out", **options})


def test_the_example_files_are_valid(pytestconfig):
    files = sorted((pytestconfig.rootpath / "conf").glob("*.toml"))
    assert files and all(read_job_file(file).jobs for file in files)

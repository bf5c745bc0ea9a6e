"""The commands. Each imports what it needs when it runs, so that help and `show` start at once."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import click

from simspark.command.declaration import Command
from simspark.errors import InputError
from simspark.jobs.notices import NOTIFY_HELP, failure_announced
from simspark.jobs.registry import COMMANDS
from simspark.logs import printable
from simspark.version import __version__

_DATE = click.Option(
    ["--date"],
    metavar="YYYY-MM-DD",
    help="What {date} stands for in paths and in --where. FIRST..LAST runs for each date of that range. "
    "[default: today, UTC]",
)
_PLACES = (
    "INPUT is a Parquet, ORC, CSV or JSON Lines file, folder or glob, or table:NAME. "
    "OUTPUT is a Parquet folder, replaced only when the job succeeds, or table:NAME."
)


class _BadInput(click.ClickException):
    exit_code = 2


def _show_all(ctx: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        ctx.meta["help_all"] = True
        click.echo(ctx.get_help())
        ctx.exit()


_HELP_ALL = click.Option(["--help-all"], is_flag=True, is_eager=True, expose_value=False, callback=_show_all)


class _JobCommand(click.Command):
    """A kind of job as a command. Its flags are built only when it is the one called."""

    def __init__(self, command: Command) -> None:
        example = f"\b\nExample:\n  simspark {command.name} {command.example}"
        super().__init__(
            command.name, help=f"{command.summary}\n\n{example}\n\n{_PLACES}", short_help=command.summary
        )
        self.command = command

    @cached_property
    def topics(self) -> dict[str, list[click.Option]]:
        from simspark.cli.flags import flags_by_topic
        from simspark.jobs.parsing import job_model

        topics = flags_by_topic(self.command, job_model(self.command.name))
        topics["Output"].append(_DATE)
        return topics

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        flags = [flag for flags in self.topics.values() for flag in flags]
        places = [click.Argument(["input"]), click.Argument(["output"])]
        self.params = self.params or [*places, *flags, _HELP_ALL]
        return super().get_params(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """`--help` has only the first topic, so that it fits a screen."""
        first, *others = topics = [topic for topic, flags in self.topics.items() if flags]
        for topic in topics if ctx.meta.get("help_all") else [first]:
            with formatter.section(topic):
                formatter.write_dl(
                    [record for flag in self.topics[topic] if (record := flag.get_help_record(ctx))]
                )
        if not ctx.meta.get("help_all"):
            formatter.write_paragraph()
            named = "; ".join(topic.lower() for topic in others)
            formatter.write_text(f"--help-all adds the other options, by topic: {named}.")

    def invoke(self, ctx: click.Context) -> None:
        from simspark.cli.flags import values_of
        from simspark.jobs.dates import parse_dates
        from simspark.jobs.job_file import JobFile
        from simspark.jobs.parsing import job_model, parse_job

        with failure_announced(ctx.params["notify"], f"the job {self.command.name}"):
            dates = parse_dates(ctx.params.pop("date"))
            job = parse_job(
                {"kind": self.command.name, **values_of(ctx.params, job_model(self.command.name))}
            )

            from simspark.cli.running import run_jobs

            status = run_jobs(JobFile([job], {}), dates)
        ctx.exit(status)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(printable(str(error))) from None


@click.group(
    cls=_Commands,
    commands=[_JobCommand(command) for command in COMMANDS.values()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit status: 0 done, 2 bad options or input, 3 held by a gate, 130 interrupted, 1 otherwise.",
)
@click.version_option(__version__, prog_name="simspark", message="%(prog)s %(version)s")
def simspark() -> None:
    """Top-k neighbour tables, Mahalanobis outliers and column statistics on Spark.

    New here? Try `simspark demo`, then `simspark neighbors --help`.
    """


@simspark.command(params=[_DATE])
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--only", metavar="NAME", multiple=True, help="Run only the job with this name. Repeat it for several."
)
@click.option(
    "--keep-going", is_flag=True, help="After a failure, go on with the jobs that do not read its output."
)
@click.option("--notify", metavar="URL", help=NOTIFY_HELP)
@click.pass_context
def run(
    ctx: click.Context,
    file: Path,
    date: str | None,
    only: tuple[str, ...],
    keep_going: bool,
    notify: str | None,
) -> None:
    """Run the jobs of a TOML file, in order, in one Spark application."""
    from simspark.jobs.dates import parse_dates
    from simspark.jobs.job_file import read_job_file

    with failure_announced(notify, f"the run of {file}"):
        jobs, dates = read_job_file(file).notifying(notify), parse_dates(date)
        jobs = jobs.only(*only) if only else jobs

        from simspark.cli.running import run_jobs

        status = run_jobs(jobs, dates, keep_going, summary=True)
    ctx.exit(status)


@simspark.command()
@click.argument("output")
@click.option(
    "--artifacts", metavar="PATH", help="With a table:NAME output: the job's folder for side files."
)
@click.pass_context
def approve(ctx: click.Context, output: str, artifacts: str | None) -> None:
    """Publish the output that a gate held back, without computing it again.

    OUTPUT is the job's own, with its date filled in.
    """
    from simspark.cli.running import run_approval

    ctx.exit(run_approval(output, artifacts))


@simspark.command()
def measures() -> None:
    """List the measures, with their shapes, direction and definition."""
    from simspark.cli.terminal import print_table
    from simspark.search.measures import listing

    print_table(["measure", "shapes", "direction", "definition"], listing())


@simspark.command()
@click.argument("output")
@click.argument("id", required=False)
@click.option("--rows", type=click.IntRange(min=1), default=20, show_default=True, help="The most to print.")
def show(output: str, id: str | None, rows: int) -> None:
    """Print part of an output, without starting Spark.

    ID is an item (or part of its title), a user, a row's id or a column, as suits the output.
    """
    from simspark.cli.show import show_output

    show_output(output, id, rows)


@simspark.command()
@click.pass_context
def demo(ctx: click.Context) -> None:
    """Run the nightly pipeline on real films and houses, in ./lake."""
    from simspark.cli.demo import run_demo

    ctx.exit(run_demo())


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command line. Success returns, since some job schedulers take any exit for a failure."""
    try:
        simspark.main(arguments, prog_name="simspark")
    except SystemExit as exit:
        if exit.code:
            raise

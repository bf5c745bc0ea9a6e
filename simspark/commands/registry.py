"""The one list of commands. Flags, job kinds and Python functions all come from it."""

from simspark.commands.blend import blend
from simspark.commands.embed import embed
from simspark.commands.evaluate import evaluate
from simspark.commands.neighbors import neighbors
from simspark.commands.outliers import outliers
from simspark.commands.recommend import recommend
from simspark.commands.stats import stats

COMMANDS = {
    command.name: command for command in (neighbors, outliers, stats, embed, evaluate, recommend, blend)
}

"""The one list of commands. Flags, job kinds and Python functions all come from it."""

from simspark.blend import blend
from simspark.embed import embed
from simspark.evaluate import evaluate
from simspark.neighbors import neighbors
from simspark.outliers import outliers
from simspark.recommend import recommend
from simspark.stats import stats

COMMANDS = {
    command.name: command for command in (neighbors, outliers, stats, embed, evaluate, recommend, blend)
}

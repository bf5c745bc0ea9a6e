"""`--measure ridge`: neighbours with learned weights."""

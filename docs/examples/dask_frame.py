"""Score the rows of a Dask DataFrame. A pandas one works the same way, without `compute`."""

import dask.dataframe as dd
import pandas as pd

from qoder_decisions import Rubric, yes_no
from qoder_decisions.integrations.dask import score_frame


class Review(Rubric):
    resolved = yes_no("Is the matter resolved?")


if __name__ == "__main__":
    tickets = pd.DataFrame({"id": [1, 2], "message": ["It is resolved.", "It still fails."]})
    frame = dd.from_pandas(tickets, npartitions=2)
    scored = score_frame(frame, questions=Review, run_id="tickets-march").compute()
    print(scored[["id", "resolved", "decision_status"]])

"""Score the rows of a Dask DataFrame. For pandas alone, use `bulk.score_frame`."""

import dask.dataframe as dd
import pandas as pd

from qoder_decisions import Rubric, yes_no
from qoder_decisions.integrations.dask import score_frame


class Review(Rubric):
    resolved = yes_no("Is the matter resolved?")


if __name__ == "__main__":
    messages = ["It is resolved.", "It still fails.", ""]
    tickets = dd.from_pandas(pd.DataFrame({"id": [1, 2, 3], "message": messages}), npartitions=2)
    with_text = tickets[tickets.message != ""]
    scored = score_frame(with_text, questions=Review, run_id="tickets-march").compute()
    print(scored[["id", "resolved", "decision_status"]])

"""The rows and the options from which the files in tests/stored/first-release were made."""

import numpy as np
import pandas as pd

ROW = np.arange(90)
FEATURES = pd.DataFrame(
    {
        "x": np.where(ROW % 7 == 0, -999, ROW * 7 % 23),
        "kind": pd.Categorical.from_codes(ROW % 4, ["Bern", "Genève", "Zug", "Zürich"]),
    }
)
VALUES = ROW * ROW % 11 + ROW % 4 + (ROW % 7 == 0) * 9
CLASSES = np.array(["high", "low", "mid"])[ROW // 30]
TABLE = FEATURES.assign(
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(ROW + ROW % 5 * 9, unit="D"),
    hour=[f"{(row // 5 + row % 7):02}:30" if row < 85 else "" for row in ROW],
    label=CLASSES,
)
OPTIONS = ["--data", "train.csv", "--missing", "-999", "objective=multi:softprob", "max_depth=2"]

# For the checkpoints that are named after objectives. That release let gamma's first step run away,
# and started squared log error far from the labels.
SKEWED = pd.DataFrame({"x": ROW % 9, "label": 1e5 * 0.25 ** (ROW % 9) + ROW % 2})

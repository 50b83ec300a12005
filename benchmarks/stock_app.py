"""The peer for the browser: a stock slider that picks among ready-made figures, or else one chart alone."""

import json
import sys
from pathlib import Path

import streamlit as st

if len(sys.argv) == 1:
    st.plotly_chart({"data": [{"type": "bar", "y": [1, 2, 3]}]})
else:
    frames = st.cache_resource(json.loads)(Path(sys.argv[1]).read_text())
    step = st.slider("Step", 0, len(frames) - 1)
    st.container(key="echo").write(f"Step {step}")
    for index, (column, figure) in enumerate(zip(st.columns(max(len(frames[step]), 1)), frames[step], strict=False)):
        column.plotly_chart(figure, key=f"chart {index}", height=250)

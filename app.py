"""Sampler Lab's entry point: `streamlit run app.py`, or `sampler-lab`."""

from pathlib import Path

import streamlit as st

from samplers.ui import routes, shell

PAGES = {
    "tune": "Tune",
    "compare": "Compare",
    "adaptive": "Adaptive-p",
    "presets": "Presets",
    "sweep": "Sweep",
    "cost": "Cost",
    "notebook": "Notebook",
}


def main() -> None:
    folder = Path(__file__).parent / "pages"
    shell.run(
        {name: st.Page(folder / f"{name}.py", title=title, default=name == "tune") for name, title in PAGES.items()}
    )


app = st.App(main, routes=routes.ROUTES, middleware=routes.MIDDLEWARE, lifespan=routes.lifespan)

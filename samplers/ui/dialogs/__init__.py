"""The toolbar's dialogs, in Streamlit's own widgets."""

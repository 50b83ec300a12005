"""The app. Streamlit draws the frame and the dialogs; each page is a live panel that talks to its own route."""

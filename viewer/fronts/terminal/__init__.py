"""The dashboard in a terminal. Only `app` and `front` import Textual."""

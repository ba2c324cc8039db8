"""ipywidgets wiring. Whatever a panel shows is a call on the study."""

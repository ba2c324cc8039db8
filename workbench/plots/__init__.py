"""`study.plot`: each of the dashboard's figures as a call."""

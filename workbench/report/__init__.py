"""The audit report and the form for one decision: writing them, and checking them later."""

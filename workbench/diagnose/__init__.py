"""What `study.diagnose()` and `workbench diagnose` report."""

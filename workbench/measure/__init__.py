"""`Evidence`, which runs the networks and caches what they give, and the tables made from it."""

"""A stand-in for `odaslive`, which runs its configuration files. docs/odas.md describes it."""

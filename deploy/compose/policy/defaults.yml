# Put one file per team in this directory. Changes are picked up without a restart.
defaults:
  freshness: 5m

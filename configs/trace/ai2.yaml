# Teams that each keep a backlog of sweeps, fitted to Ai2's figures from before its budgets.
# docs/reference/workloads.md has the method. Copy this file to build a workload of your own.
span: 4w
sweeps:
  gpus: [1, 2, 4, 8, 16, 32, 64]
  odds: [1, 1, 2, 72, 12, 8, 4]
  duration: 150m
  spread: 0.8
small:
  rate: 0.12
  gpus: [1, 2, 4, 8]
  odds: [60, 10, 10, 20]
  spread: 1.2
debug:
  rate: 1.2
  gpus: [1, 2, 4, 8]
  odds: [68, 5, 2, 25]
  duration: 3m
  longest: 15m
interactive:
  rate: 0.05
  gpus: [1, 2, 8]
  odds: [80, 10, 10]
  duration: 2h
  longest: 1d

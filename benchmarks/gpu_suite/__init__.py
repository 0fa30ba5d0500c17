"""The parts of benchmarks/gpu.py.

`works` lists what is measured, and `rows` makes the data. Each trainer runs in a process of its
own: `workers` starts and stops those, `server` is their main loop, and `libraries` calls the
trainers. `race` times one work within its share of the deadline, and `results` reports.
"""

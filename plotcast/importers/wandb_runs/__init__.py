"""Converts the folders that W&B keeps for its runs, online or offline.

Each process that calls `wandb.init` appends records to a `.wandb` file of its own. `folders` finds
the files of one run, and `records` reads one. `facts` collects what the records say about the run,
`history` writes their values, and `console` what the job printed. `converter` drives these.

Of wandb's package, only the classes of the records are used, so no service of W&B's is started.
"""

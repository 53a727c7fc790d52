"""Where and for how long work runs: processes, shards, Ray, threads, deadlines and progress."""

"""Each rank prints its place, once all have found that they run on this environment's Keel."""

import sys
from pathlib import Path

from mpi4py import MPI

world = MPI.COMM_WORLD
assert MPI.Get_library_version().startswith("Keel MPI"), MPI.Get_library_version()
assert f"{Path(sys.prefix).resolve()}/lib/libmpi.so.12" in Path("/proc/self/maps").read_text()
assert world.allgather(world.rank) == list(range(world.size))
print(f"rank {world.rank} of {world.size}")

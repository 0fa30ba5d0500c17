"""A recovering program on Rabit's C API: hash_chain.py LIBRARY ROUNDS global|local

Each result is hashed into the next round's input. A program that converges, as the examples do,
would forget a wrong sum; this one never does.
"""

import ctypes
import hashlib
import os
import sys
from pathlib import Path

UINT32, SUM = 3, 2
SMALL_BYTES, LARGE_BYTES = 64, 40_000  # recursive doubling, and the ring


def mix(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


def main(library: str, rounds: int, keeps_local: bool) -> None:
    rabit = ctypes.CDLL(library)

    def allreduce(seed: bytes, size: int) -> bytes:
        data = ctypes.create_string_buffer(hashlib.shake_128(seed).digest(size), size)
        rabit.RabitAllreduce(data, ctypes.c_size_t(size // 4), UINT32, SUM, None, None)
        return hashlib.sha256(data.raw).digest()

    def broadcast(ours: bytes, root: int) -> bytes:
        data = ctypes.create_string_buffer(ours, len(ours))
        rabit.RabitBroadcast(data, ctypes.c_uint64(len(ours)), root)
        return data.raw

    rabit.RabitInit(0, None)
    rank, workers = rabit.RabitGetRank(), rabit.RabitGetWorldSize()
    set_up = allreduce(mix(rank), SMALL_BYTES)

    state, local = mix("start"), mix("local", rank)
    length = ctypes.c_uint64(len(state))
    saved, saved_local, ignored = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64()
    wanted = [ctypes.byref(saved_local), ctypes.byref(ignored)] if keeps_local else [None, None]
    first = rabit.RabitLoadCheckPoint(ctypes.byref(saved), ctypes.byref(ignored), *wanted)
    if first > 0:
        state = ctypes.string_at(saved, len(state))
        local = ctypes.string_at(saved_local, len(local)) if keeps_local else local

    for step in range(first, rounds):
        size = LARGE_BYTES if step % 4 == 0 else SMALL_BYTES
        state = allreduce(mix(state, local, set_up), size)
        state = broadcast(mix(state, local), step % workers)
        if keeps_local:
            local = mix(local, state)
        rabit.RabitCheckPoint(state, length, *((local, length) if keeps_local else (None, 0)))
        if rank == 0:
            os.write(1, f"[{step}]\t{state.hex()}\n".encode())

    if rank == 0:
        Path("result").write_text(state.hex())
    rabit.RabitFinalize()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "local")

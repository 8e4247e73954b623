/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The memory model of x86-64 (TSO): a store waits in its core's buffer, so a later load can pass
 * it. The including model defines CELLS first, and each process names its core `me`.
 */

#define CORES 2

byte memory[CELLS];

typedef Core {
    chan stores = [3] of { byte, byte };
    byte waiting[CELLS]; /* the number of buffered stores to each cell */
    byte newest[CELLS]
};
Core core[CORES];

#define load(cell) (core[me].waiting[cell] -> core[me].newest[cell] : memory[cell])

inline store(cell, value)
{
    d_step {
        core[me].stores ! cell, value;
        core[me].waiting[cell]++;
        core[me].newest[cell] = value
    }
}

/* An atomic instruction and a system call are fences too. */
#define fenced(who) empty(core[who].stores)
#define barrier_full() fenced(me)

/* membarrier(2): each core passes a fence, at a moment of its own. */
inline membarrier()
{
    barrier_full();
    fenced(1 - me)
}

proctype drain(byte me)
{
    byte cell, value;
end:
    do
    :: d_step {
        core[me].stores ? cell, value;
        memory[cell] = value;
        core[me].waiting[cell]--;
        core[me].newest[cell] = (core[me].waiting[cell] -> core[me].newest[cell] : 0);
        cell = 0;
        value = 0
    }
    od
}

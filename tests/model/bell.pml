/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The two ends of a shm pipe, from src/pipe/shm.c and loop_settle() in src/base/loop.c. Each side
 * writes chunks, reads the other's, and may try to sleep after any service. When both sleep and no
 * bell is under way, every chunk has been written and read.
 */

#define PEER (1 - me)
#define SLOTS 1
#define CHUNKS(side) (side -> 1 : 2)

#define DROWSY 0
#define ALERT 1
#define ASLEEP 2

/* Each is named by the side that it tells of. */
#define PUBLISHED(side) (0 + side)
#define FREED(side) (2 + side)
#define ALERTNESS(side) (4 + side)
#define STARVED(side) (6 + side)
#define CELLS 8

#include "store_buffers.inc"

byte written[CORES], read[CORES];
byte bells[CORES]; /* unread, in the side's socket */

inline ring_if_asleep()
{
#ifndef WITHOUT_FENCE_BEFORE_RINGING
    barrier_full();
#endif
    if
    :: load(ALERTNESS(PEER)) == ASLEEP ->
        barrier_full();
        if
        :: atomic { memory[ALERTNESS(PEER)] == ASLEEP -> memory[ALERTNESS(PEER)] = DROWSY };
            bells[PEER]++
        :: else
        fi
    :: else
    fi
}

#define has_room (written[me] - freed_by_peer < SLOTS)

inline reserve_when_tight()
{
    freed_by_peer = load(FREED(PEER));
    if
    :: !has_room && !load(STARVED(me)) ->
        store(STARVED(me), true);
#ifndef WITHOUT_FENCE_WHEN_STARVED
        barrier_full();
#endif
        freed_by_peer = load(FREED(PEER))
    :: else
    fi
}

inline commit()
{
    atomic { store(PUBLISHED(me), written[me] + 1); written[me]++; hot = true };
    if
    :: load(ALERTNESS(PEER)) != ALERT -> ring_if_asleep()
    :: else
    fi
}

inline free_room()
{
    atomic { store(FREED(me), read[me]); freed = read[me] };
#ifndef WITHOUT_FENCE_AFTER_FREEING
    barrier_full();
#endif
    if
    :: load(STARVED(PEER)) ->
        atomic { barrier_full() -> memory[STARVED(PEER)] = false };
        ring_if_asleep()
    :: else
    fi;
    if
    :: !alert -> atomic { store(ALERTNESS(me), ALERT); alert = true; hot = true }
    :: true
    fi
}

/* Sets `hot` if there was work. */
inline serve()
{
    if
    :: written[me] < CHUNKS(me) && !has_room -> reserve_when_tight()
    :: else
    fi;
    if
    :: written[me] < CHUNKS(me) && has_room -> commit()
    :: else
    fi;
    if
    :: freed != read[me] -> free_room()
    :: else
    fi;
    if
    :: atomic { load(PUBLISHED(PEER)) > read[me] -> read[me]++; hot = true }
    :: else
    fi
}

inline arm()
{
    store(ALERTNESS(me), ASLEEP);
#ifndef WITHOUT_FENCE_AFTER_ARMING
    barrier_full();
#endif
#ifndef WITHOUT_MEMBARRIER
    if
    :: alert -> membarrier()
    :: else
    fi;
#endif
    atomic { alert = false; hot = false }
}

proctype side(byte me)
{
    byte freed, freed_by_peer;
    bool alert, hot = true;
    do
    :: serve() /* a poll, which visits cold sources too */
    :: atomic { bells[me] -> bells[me]--; hot = true }
    :: hot ->
        arm();
#ifndef WITHOUT_LOOK_AFTER_ARMING
        serve()
#endif
    :: !hot ->
end:    bells[me] > 0
    od
}

init
{
    atomic { run drain(0); run drain(1); run side(0); run side(1) };
    timeout -> assert(read[0] == CHUNKS(1) && read[1] == CHUNKS(0))
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The two ends of a shm pipe, from src/pipe/{shm,shm_doorbell}.c and loop_arm_all() in
 * src/base/loop.c. One side writes chunks and the other reads them. Each may try to sleep after any
 * service. A chunk is a plain message, whose doorbell may wake nobody, but the last may be work.
 *
 * When both sleep and their sockets are empty, every chunk has been written. Each has also been
 * read, or is a plain message whose doorbell has rung. The ring has no laps here.
 */

#define WRITER 0
#define READER 1
#define PEER (1 - me)
#define SLOTS 1
#define CHUNKS 2

#define AWAKE 0
#define FENCELESS 1
#define ASLEEP 2
#define NOTIFIED 3

/* The writer has a reader's state too, in the ring that goes the other way. */
#define READER_STATE(side) (side)
#define PUBLISHED 2
#define FREED 3
#define STARVED 4
#define CELLS 5

#include "store_buffers.inc"

byte written, read;
bool sent_work;
byte bells[CORES];  /* unread, in the side's socket */
byte message_bells; /* that the reader has not taken */

#ifndef WITHOUT_SOCKET_WHEN_NOTIFIED
#define needs_socket(state) (state >= ASLEEP)
#else
#define needs_socket(state) (state == ASLEEP)
#endif

/* The compare-and-swap and the system call are one step. */
inline ring_if_unchanged(new_state, bell)
{
    if
    :: seen ->
        d_step {
            barrier_full();
            if
            :: memory[READER_STATE(PEER)] == seen -> memory[READER_STATE(PEER)] = new_state; bell++
            :: else
            fi;
            seen = 0
        }
    :: else
    fi
}

inline wake_peer()
{
    d_step {
#ifndef WITHOUT_FENCE_BEFORE_RINGING
        barrier_full();
#endif
        seen = (needs_socket(load(READER_STATE(PEER))) -> load(READER_STATE(PEER)) : 0)
    };
    ring_if_unchanged(AWAKE, bells[PEER])
}

inline wake_peer_after_posts()
{
    d_step {
#ifndef WITHOUT_FENCE_BEFORE_NOTIFYING
        barrier_full();
#endif
        seen = (load(READER_STATE(PEER)) == ASLEEP -> ASLEEP : 0)
    };
    ring_if_unchanged(NOTIFIED, message_bells)
}

#define has_room (written - freed < SLOTS)

inline reserve_when_tight()
{
    freed = load(FREED);
    if
    :: !has_room && !load(STARVED) ->
        store(STARVED, true);
#ifndef WITHOUT_RINGING_WHEN_STARVED
        wake_peer(); /* which fences */
#else
        barrier_full();
#endif
        freed = load(FREED)
    :: else
    fi
}

#define needs_doorbell (load(READER_STATE(PEER)) != FENCELESS)

inline commit()
{
    atomic { store(PUBLISHED, written + 1); written++; hot = true };
    if
    :: needs_doorbell -> wake_peer_after_posts()
    :: d_step { needs_doorbell && written == CHUNKS -> sent_work = true }; wake_peer()
    :: !needs_doorbell
    fi
}

inline maybe_go_fenceless()
{
    if
    :: atomic { !fenceless -> store(READER_STATE(me), FENCELESS); fenceless = true; hot = true }
    :: true
    fi
}

inline free_room()
{
    atomic { store(FREED, read); freed = read };
#ifndef WITHOUT_FENCE_AFTER_FREEING
    barrier_full();
#endif
    if
    :: load(STARVED) ->
        atomic { barrier_full() -> memory[STARVED] = false };
        wake_peer()
    :: else
    fi;
    maybe_go_fenceless()
}

/* Sets `hot` if there was work. */
inline serve()
{
    if
    :: me == WRITER && written < CHUNKS ->
        if
        :: !has_room -> reserve_when_tight()
        :: else
        fi;
        if
        :: has_room -> commit()
        :: else
        fi
    :: me == READER ->
        if
        :: freed != read -> free_room()
        :: else
        fi;
        if
        :: atomic { load(PUBLISHED) > read -> read++; hot = true }
        :: else
        fi
    :: else
    fi
}

inline arm()
{
    store(READER_STATE(me), ASLEEP);
#ifndef WITHOUT_FENCE_AFTER_ARMING
    barrier_full();
#endif
#ifndef WITHOUT_MEMBARRIER
    if
    :: fenceless -> membarrier()
    :: else
    fi;
#endif
    atomic { fenceless = false; hot = false }
}

proctype side(byte me)
{
    byte freed, seen;
    bool fenceless, hot = true;
    if
    :: me == WRITER -> maybe_go_fenceless() /* after earlier traffic the other way */
    :: else
    fi;
    do
    :: true -> /* a poll, which visits cold sources too */
look:   serve()
    :: atomic { bells[me] -> bells[me]--; hot = true }
    :: atomic { me == READER && message_bells -> message_bells = 0; hot = true }
    :: hot ->
        arm();
#ifndef WITHOUT_LOOK_AFTER_ARMING
        goto look
#endif
    :: !hot ->
end:    bells[me] > 0
    od
}

init
{
    atomic { run drain(WRITER); run drain(READER); run side(WRITER); run side(READER) };
    timeout -> assert(written == CHUNKS && (read == CHUNKS || (message_bells && !sent_work)))
}

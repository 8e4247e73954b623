/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The close of one connection. It follows src/link/close.c, src/core/{closing,stall}.c, and
 * link_linger() in src/link/drain.c. A sender posts messages, calls weft_close() and exits. The
 * network can delay, the receiving program can pause, and its process can be stopped, each for any
 * time. A timeout may expire whenever its rule allows.
 *
 * The properties:
 * - A send that succeeded is received, unless the receiving program polled an empty queue and
 *   posted no receive.
 * - A final status of WEFT_OK means that every message was received.
 * - Both sides end, and use only the phase transitions that conn_enter() allows.
 */

#define MESSAGES 3
#define WINDOW 2
#define CHECKS 2 /* consecutive checks without progress that make a timeout */
#define ROOM 6

mtype = { OPEN, DRAINING, FINISHING, ORPHANED, CLOSED, OK, ABORTED, DIED,
          MESSAGE, ACK, FIN, CLOSE };

chan kernel = [ROOM] of { mtype, byte }; /* the sender's socket buffer; a reset empties it */
chan arrived = [1] of { mtype, byte }; /* the receiver's socket buffer */
chan back = [ROOM] of { mtype, byte };

mtype sender = DRAINING, sender_status;
byte sent, acknowledged;
bool exited;

mtype receiver = OPEN, receiver_status;
byte unexpected, received, receives, stalls;
bool ended, stopped, served, polled_empty;
bool ever_polled_empty; /* the program polled an empty queue while a message waited */

inline conn_enter(phase, next)
{
    assert(next == CLOSED || (next == DRAINING && phase == OPEN) ||
           (next == FINISHING && phase == DRAINING) ||
           (next == ORPHANED && phase != ORPHANED && phase != CLOSED && unexpected > 0));
    assert(phase != CLOSED);
    phase = next
}

inline end_sender(status)
{
    conn_enter(sender, CLOSED);
    sender_status = status;
    assert(status != OK || received == MESSAGES)
}

#define HOLDS_COMPLETED_SENDS (kernel ?? [MESSAGE, _])

active proctype sending()
{
    mtype type;
    byte value;
    do
    :: atomic { sender == DRAINING && sent < MESSAGES && sent - acknowledged < WINDOW ->
        kernel ! MESSAGE, 0;
        sent++ }
    :: atomic { sender == DRAINING && sent == MESSAGES ->
        kernel ! FIN, 0;
        conn_enter(sender, FINISHING) }
    :: atomic { back ? type, value ->
        if
        :: sender != CLOSED && type == ACK -> acknowledged = value
        :: sender != CLOSED && type == CLOSE -> end_sender(value)
        :: else
        fi;
        type = 0;
        value = 0 }
    :: atomic { sender != CLOSED -> /* the close timeout */
        kernel ! CLOSE, ABORTED;
        end_sender(ABORTED) }
#ifdef WITHOUT_LINGERING
    :: atomic { sender == CLOSED -> exited = true; break }
#else
    :: atomic { sender == CLOSED && !HOLDS_COMPLETED_SENDS -> exited = true; break }
#endif
    od
}

active proctype network()
{
    mtype type;
    byte value;
end:
    do
    :: atomic { nempty(kernel) && nfull(arrived) ->
        kernel ? type, value;
        arrived ! type, value;
        type = 0;
        value = 0 }
    :: atomic { exited && nempty(kernel) -> /* a reset */
        do
        :: kernel ? _, _
        :: empty(kernel) -> break
        od }
    od
}

inline end_receiver(status)
{
    conn_enter(receiver, CLOSED);
    receiver_status = status;
    assert(status != OK || received == MESSAGES)
}

inline channel_lose_peer(status)
{
    if
#ifndef WITHOUT_ORPHANS
    :: unexpected > 0 ->
        conn_enter(receiver, ORPHANED);
        receiver_status = status;
        served = false;
        polled_empty = false
#endif
    :: else -> end_receiver(status)
    fi
}

#ifdef WITHOUT_WAITING_BEHIND_MESSAGES
#define PEER_HAS_FINISHED ended
#else
#define PEER_HAS_FINISHED (ended && unexpected == 0)
#endif

#ifdef WITHOUT_FORGIVING_PAUSES
#define ORPHAN_IS_WANTED served
#else
#define ORPHAN_IS_WANTED (served || !polled_empty)
#endif

#define LINKED (receiver != ORPHANED && receiver != CLOSED)

active proctype receiving()
{
    mtype type;
    byte value;
    do
    :: atomic { !stopped && LINKED && nempty(arrived) ->
        arrived ? type, value;
        if
        :: type == MESSAGE -> unexpected++
        :: type == FIN -> ended = true
#ifdef WITHOUT_NEEDING_FIN
        :: type == CLOSE -> channel_lose_peer(OK)
#else
        :: type == CLOSE -> channel_lose_peer((ended -> OK : value))
#endif
        fi;
        type = 0;
        value = 0 }
#ifdef WITHOUT_DRAINING_FIRST
    :: atomic { !stopped && LINKED && exited -> channel_lose_peer(DIED) }
#else
    :: atomic { !stopped && LINKED && exited && len(kernel) + len(arrived) == 0 ->
        channel_lose_peer(DIED) }
#endif
    :: atomic { !stopped && receiver != CLOSED && unexpected > 0 && receives > 0 ->
        unexpected--;
        receives--;
        received++;
        served = true;
        if
        :: LINKED -> back ! ACK, received
        :: receiver == ORPHANED && unexpected == 0 -> end_receiver(receiver_status)
        :: else
        fi }
    :: atomic { !stopped && receiver == OPEN && PEER_HAS_FINISHED ->
        conn_enter(receiver, DRAINING) }
    :: atomic { !stopped && receiver == DRAINING -> conn_enter(receiver, FINISHING) }
    :: atomic { !stopped && receiver == FINISHING ->
        back ! CLOSE, OK;
        end_receiver(OK) }
#ifndef WITHOUT_GIVING_UP
    :: atomic { !stopped && receiver == ORPHANED && receives == 0 &&
                (served || polled_empty || stalls > 0 || !ORPHAN_IS_WANTED) -> /* a stall check */
        stalls = (ORPHAN_IS_WANTED -> 0 : stalls + 1);
        served = false;
        polled_empty = false;
        if
        :: stalls == CHECKS -> end_receiver((receiver_status == OK -> ABORTED : receiver_status))
        :: else
        fi }
#endif
    :: receiver == CLOSED -> break
    od
}

/*
 * The receiving program. It pauses by taking no step. Once it wants no more messages, it only polls
 * for the connection's final event.
 */
active proctype program()
{
    bool wants_messages = true;
    do
    :: atomic { !stopped && wants_messages && receives == 0 -> receives++ }
    :: atomic { !stopped && wants_messages -> wants_messages = false }
    :: atomic { !stopped && !wants_messages && !polled_empty ->
        polled_empty = true;
        ever_polled_empty = ever_polled_empty || unexpected > 0 }
    :: atomic { receiver == CLOSED && exited ->
        assert(received == sent || ever_polled_empty);
        assert(sender_status != OK || receiver_status == OK);
        break }
    od
}

active proctype debugger()
{
    stopped = true;
    stopped = false
}
